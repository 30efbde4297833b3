package fix

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

func (f *fixer) secondReplica() error {
	if f.target.Replicas > 1 || f.target.Kind == workload.DaemonSet {
		return nil
	}
	return f.add(edit{f.document, "spec:\n  replicas: 2\n"}, "2 replicas")
}

// surgeFirst makes a rollout start a new pod before it stops an old one.
func (f *fixer) surgeFirst() error {
	const description = "a rollout that stops an old pod only when a new one is ready"
	switch object := f.target.Object.(type) {
	case *appsv1.Deployment:
		body := "rollingUpdate:\n  maxUnavailable: 0\n"
		if rolling := object.Spec.Strategy.RollingUpdate; rolling == nil {
			body = "type: RollingUpdate\n" + body
		} else if surge := rolling.MaxSurge.String(); surge == "0" || surge == "0%" {
			body += "  maxSurge: 1\n"
		}
		return f.add(edit{f.document, nest(body, "spec", "strategy")}, description)
	case *appsv1.DaemonSet:
		return f.add(edit{f.document, nest("maxSurge: 1\nmaxUnavailable: 0\n",
			"spec", "updateStrategy", "rollingUpdate")}, description)
	default:
		return f.secondReplica()
	}
}

// fixDisruptionBudget lets a drain evict one replica at a time.
func (f *fixer) fixDisruptionBudget() error {
	if err := f.secondReplica(); err != nil {
		return err
	}
	const description = "a PodDisruptionBudget that lets one pod go at a time"
	for i := range f.Files.Documents {
		budget, is := f.Files.Documents[i].Defaulted().(*policyv1.PodDisruptionBudget)
		if !is || budget.Namespace != f.target.Namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && selector.Matches(labels.Set(f.target.Template.Labels)) {
			return f.add(edit{i, "spec:\n  maxUnavailable: 1\n  minAvailable: null\n"}, description)
		}
	}

	var selector *metav1.LabelSelector
	switch object := f.target.Object.(type) {
	case *appsv1.Deployment:
		selector = object.Spec.Selector
	case *appsv1.StatefulSet:
		selector = object.Spec.Selector
	}
	selectorText, err := yaml.Marshal(selector)
	if err != nil {
		return err
	}
	identity, err := identify(&f.Files.Documents[f.document])
	if err != nil {
		return err
	}
	spec := nest("maxUnavailable: 1\n"+nest(string(selectorText), "selector"), "spec")
	return f.add(edit{-1, fmt.Sprintf("apiVersion: policy/v1\nkind: PodDisruptionBudget\n%s%s", identity, spec)},
		description)
}
