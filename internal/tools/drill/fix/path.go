package fix

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// slowestDrop is the longest that any of the drilled paths sends to a deleted pod.
func (f Facts) slowestDrop() time.Duration {
	if len(f.Paths) == 0 {
		return f.Lag
	}
	var slowest time.Duration
	for _, path := range f.Paths {
		slowest = max(slowest, path.DropLag)
	}
	return slowest
}

// path is the one that the finding was made behind.
func (f *fixer) path() trafficpath.Path {
	for _, path := range f.facts.Paths {
		if path.Name == f.scenario.Behind {
			return path
		}
	}
	return trafficpath.Path{}
}

// awaitPath keeps old pods until the path has added the new ones: with its gate or, failing that, minReadySeconds.
func (f *fixer) awaitPath() error {
	path := f.path()
	if label := path.Gate.NamespaceLabel; label != "" && !path.Gate.On {
		tried, err := f.labelNamespace(label, path.Name)
		if tried || err != nil {
			return err
		}
	}
	if f.problem.inDrain {
		return nil // a budget counts ready pods, and takes no notice of minReadySeconds
	}
	var seconds int64
	for _, drilled := range f.facts.Paths {
		seconds = max(seconds, int64(drilled.MinReady().Seconds()))
	}
	return f.patch(f.document, nest(fmt.Sprintf("minReadySeconds: %d\n", seconds), "spec"),
		fmt.Sprintf("minReadySeconds: %d, which gives %s the time to add each new pod", seconds, path.Name))
}

// labelNamespace reports whether the label is on trial. It is not if an earlier trial showed it to be no help.
func (f *fixer) labelNamespace(label, pathName string) (onTrial bool, _ error) {
	name := f.facts.Target.Namespace
	labels := nest(label+": enabled\n", "labels")
	at := slices.IndexFunc(f.Files.Documents, func(d manifest.Document) bool {
		namespace, is := d.Object.(*corev1.Namespace)
		return is && namespace.Name == name
	})
	if at >= 0 && f.Files.Documents[at].Object.GetLabels()[label] == "enabled" {
		// Another finding of this round has just had it added, unless the user's own files have it.
		return at >= len(f.original.Documents) || f.original.Documents[at].Object.GetLabels()[label] != "enabled", nil
	}
	before := len(f.edits)
	description := fmt.Sprintf("the readiness gate of %s, by a label on the Namespace %s", pathName, name)
	var err error
	if at >= 0 {
		err = f.patch(at, nest(labels, "metadata"), description)
	} else {
		object := "apiVersion: v1\nkind: Namespace\n" + nest(fmt.Sprintf("name: %q\n", name)+labels, "metadata")
		err = f.patch(-1, object, description+" (deleting these files then deletes the namespace; "+
			"if it is made elsewhere, or you deploy to another, put the label there instead)")
	}
	return len(f.edits) > before, err
}

// keepMeshSidecar asks the mesh for a native sidecar, which outlives the application.
func (f *fixer) keepMeshSidecar() error {
	sidecar := f.path().Sidecar
	if sidecar.NativeAnnotation == "" {
		return nil
	}
	annotation := nest(sidecar.NativeAnnotation+": \"true\"\n", "spec", "template", "metadata", "annotations")
	return f.patch(f.Files.TemplateOf(f.document), annotation,
		"a native sidecar from "+sidecar.Mesh+", which stops last (Kubernetes 1.29 or later)")
}
