package manifest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Reference is a pod's need for a Secret or ConfigMap.
type Reference struct {
	Kind, Namespace, Name string
	From                  *Document
	Field                 string
}

func (r Reference) String() string {
	return r.From.problem(r.Field,
		fmt.Sprintf("needs %s %q in namespace %s, which is not in the files; add it, or mark the reference optional",
			r.Kind, r.Name, r.Namespace)).String()
}

// MissingReferences lists, once each, the Secrets and ConfigMaps that the set's
// pods cannot start without and that it does not hold. A cluster may have them already.
func (s *Set) MissingReferences() []Reference {
	type identity struct{ namespace, name string }
	accounted := map[identity]bool{}
	for i := range s.Documents {
		accounted[identity{s.Documents[i].Namespace(), s.Documents[i].Name()}] = true
	}
	var missing []Reference
	for i := range s.Documents {
		doc := &s.Documents[i]
		spec, path := kube.PodSpec(doc.Object)
		if spec == nil {
			continue
		}
		for _, use := range Uses(spec, path) {
			id := identity{doc.Namespace(), use.Kind + "/" + use.Name}
			if !accounted[id] && !use.Optional && id.name != "ConfigMap/"+kube.RootCAConfigMap {
				accounted[id] = true
				missing = append(missing, Reference{
					Kind: use.Kind, Namespace: id.namespace, Name: use.Name, From: doc, Field: use.At.String(),
				})
			}
		}
	}
	return missing
}

// SecretNames tells, of each Secret that a pod's containers can read, whether the pod requires it.
func SecretNames(spec *corev1.PodSpec) map[string]bool {
	required := map[string]bool{}
	for _, use := range Uses(spec, field.NewPath("spec")) {
		if use.Kind == "Secret" {
			required[use.Name] = required[use.Name] || !use.Optional
		}
	}
	return required
}

// Use is one place where a pod reads a Secret or a ConfigMap.
type Use struct {
	Kind, Name string
	// Keys are those that it names. With none, it takes whichever there are.
	Keys []string
	// Mounted is set for a volume.
	Optional, Mounted bool
	At                *field.Path
}

// Uses lists where a pod, whose spec is at path, reads Secrets and ConfigMaps.
func Uses(spec *corev1.PodSpec, path *field.Path) (uses []Use) {
	inEnvironment := func(kind, name string, optional *bool, at *field.Path, keys ...string) {
		uses = append(uses, Use{Kind: kind, Name: name, Keys: keys, Optional: ptr.Deref(optional, false), At: at})
	}
	for container, at := range kube.ContainersAt(spec, path) {
		for i, source := range container.EnvFrom {
			if ref := source.ConfigMapRef; ref != nil {
				inEnvironment("ConfigMap", ref.Name, ref.Optional, at.Child("envFrom").Index(i))
			}
			if ref := source.SecretRef; ref != nil {
				inEnvironment("Secret", ref.Name, ref.Optional, at.Child("envFrom").Index(i))
			}
		}
		for i, variable := range container.Env {
			if variable.ValueFrom == nil {
				continue
			}
			if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
				inEnvironment("ConfigMap", ref.Name, ref.Optional, at.Child("env").Index(i), ref.Key)
			}
			if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
				inEnvironment("Secret", ref.Name, ref.Optional, at.Child("env").Index(i), ref.Key)
			}
		}
	}
	for i, volume := range spec.Volumes {
		uses = append(uses, usesOfVolume(volume, path.Child("volumes").Index(i))...)
	}
	return uses
}

func usesOfVolume(volume corev1.Volume, at *field.Path) (uses []Use) {
	mount := func(kind, name string, optional *bool, items []corev1.KeyToPath) {
		use := Use{Kind: kind, Name: name, Optional: ptr.Deref(optional, false), Mounted: true, At: at}
		for _, item := range items {
			use.Keys = append(use.Keys, item.Key)
		}
		uses = append(uses, use)
	}
	if source := volume.ConfigMap; source != nil {
		mount("ConfigMap", source.Name, source.Optional, source.Items)
	}
	if source := volume.Secret; source != nil {
		mount("Secret", source.SecretName, source.Optional, source.Items)
	}
	for _, part := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if source := part.ConfigMap; source != nil {
			mount("ConfigMap", source.Name, source.Optional, source.Items)
		}
		if source := part.Secret; source != nil {
			mount("Secret", source.Name, source.Optional, source.Items)
		}
	}
	return uses
}
