package lint

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// checkKind looks for a kind that no cluster can have, since its API group is one of Kubernetes' own.
func (l *linter) checkKind(n *graph.Node) {
	gvk := n.Object.GetObjectKind().GroupVersionKind()
	if kube.KindFor(gvk.GroupKind()) != nil || n.Doc.Rollout != nil {
		return
	}
	builtIn := scheme.Scheme.IsGroupRegistered(gvk.Group) || slices.ContainsFunc(kube.Kinds(), func(k *kube.Kind) bool {
		return k.Group == gvk.Group && !k.IsGatewayAPI()
	})
	if builtIn && len(scheme.Scheme.VersionsForGroupKind(gvk.GroupKind())) == 0 {
		l.add(cause.UnknownKind, n, field.NewPath("kind"),
			fmt.Sprintf("Kubernetes has no kind %s in %s, so applying it fails", gvk.Kind, gvk.GroupVersion()),
			generalRemedy)
	}
}

// checkAccessRules repeats what evenkeel's server would say of an object's access rules.
func (l *linter) checkAccessRules(n *graph.Node) {
	object := n.Object
	if n.Doc != nil {
		object = n.Doc.Object // defaulting drops some fields
	}
	// A cluster that already holds the object may be one that enforces the rule.
	rule := infoIf(n.Doc == nil || support.IgnoresAccessRules(object), cause.AccessRuleNotEnforced)
	for _, warning := range support.AccessWarnings(object) {
		at, message, found := strings.Cut(warning, ": ")
		if !found || strings.Contains(at, " ") {
			at, message = "metadata.annotations", warning
		} else {
			message = "this setting " + message
		}
		l.add(rule, n, field.NewPath(at), message,
			"correct or replace the rule; if this is only for another cluster, which enforces it, waive this finding")
	}
}
