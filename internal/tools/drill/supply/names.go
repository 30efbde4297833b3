package supply

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// builtIn are the objects that every local cluster has.
var builtIn = []key{
	{"Namespace", "", metav1.NamespaceDefault}, {"Namespace", "", metav1.NamespaceSystem},
	{"Namespace", "", metav1.NamespacePublic}, {"Namespace", "", corev1.NamespaceNodeLease},
	{"PriorityClass", "", "system-cluster-critical"}, {"PriorityClass", "", "system-node-critical"},
	{"RuntimeClass", "", "oci"}, {"RuntimeClass", "", "process"},
	{"StorageClass", "", "local"}, {"StorageClass", "", "local-path"},
}

// missing reports whether a document names an object that neither the files nor the cluster has.
func (p *planner) missing(k key, user source) bool {
	return k.name != "" && !slices.Contains(builtIn, k) && p.lacks(k, user)
}

// planNames supplies the objects that a pod needs only to exist.
func (p *planner) planNames() {
	for _, s := range p.sources {
		// A custom resource with no definition is skipped, and needs no namespace.
		custom := kube.KindFor(s.object.GetObjectKind().GroupVersionKind().GroupKind()) == nil
		if k := (key{"Namespace", "", s.Namespace()}); p.missing(k, s) && !custom {
			p.supply(k, &corev1.Namespace{}, Item{Detail: "for " + s.Name()})
		}
	}
	for _, pod := range p.pods {
		account := key{"ServiceAccount", pod.Namespace(), pod.spec.ServiceAccountName}
		if account.name != "default" && p.missing(account, pod.source) &&
			!p.misspelt(account, pod, pod.path.Child("serviceAccountName")) {
			p.supply(account, &corev1.ServiceAccount{},
				Item{Detail: "with no rights beyond those that the files bind to it, for " + pod.Name()})
		}
		priority := key{"PriorityClass", "", pod.spec.PriorityClassName}
		switch {
		case !p.missing(priority, pod.source):
		case strings.HasPrefix(priority.name, "system-"):
			p.refuseFor(pod, pod.path.Child("priorityClassName"), "no cluster has the PriorityClass %q, since names "+
				"that begin with system- are reserved; correct the name", priority.name)
		case !p.misspelt(priority, pod, pod.path.Child("priorityClassName")):
			p.supply(priority, &schedulingv1.PriorityClass{Value: ptr.Deref(pod.spec.Priority, 0)},
				Item{Detail: "for " + pod.Name()})
		}
		if class := (key{"RuntimeClass", "", ptr.Deref(pod.spec.RuntimeClassName, "")}); p.missing(class, pod.source) {
			p.supply(class, &nodev1.RuntimeClass{Handler: "default"},
				Item{Detail: "which runs " + pod.Name() + " like any other pod"})
		}
	}
}

// mentions reports whether a name stands as a whole word anywhere in a part of an object.
func mentions[T any](part T, name string) bool {
	text, err := json.Marshal(part)
	return err == nil && slices.Contains(words(string(text)), name)
}

var escapes = strings.NewReplacer(`\n`, " ", `\t`, " ")

// words splits text into what can be names of objects. A name with dots is there both whole and by its first part,
// as a host name is.
func words(text string) (found []string) {
	inName := func(r rune) bool { return strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-.", r) }
	for word := range strings.FieldsFuncSeq(escapes.Replace(text), func(r rune) bool { return !inName(r) }) {
		first, _, _ := strings.Cut(word, ".")
		found = append(found, word, first)
	}
	return found
}
