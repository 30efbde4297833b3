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

func (m *mender) secondReplica() error {
	if m.target.Replicas > 1 || m.target.Kind == workload.DaemonSet {
		return nil
	}
	return m.make(edit{m.document, "spec:\n  replicas: 2\n"}, "2 replicas")
}

// surgeFirst makes a rollout start a new pod before it stops an old one.
func (m *mender) surgeFirst() error {
	const description = "a rollout that stops an old pod only when a new one is ready"
	switch object := m.target.Object.(type) {
	case *appsv1.Deployment:
		body := "rollingUpdate:\n  maxUnavailable: 0\n"
		if rolling := object.Spec.Strategy.RollingUpdate; rolling == nil {
			body = "type: RollingUpdate\n" + body
		} else if surge := rolling.MaxSurge.String(); surge == "0" || surge == "0%" {
			body += "  maxSurge: 1\n"
		}
		return m.make(edit{m.document, nest(body, "spec", "strategy")}, description)
	case *appsv1.DaemonSet:
		return m.make(edit{m.document, nest("maxSurge: 1\nmaxUnavailable: 0\n",
			"spec", "updateStrategy", "rollingUpdate")}, description)
	default:
		return m.secondReplica()
	}
}

// budget lets a drain take one replica at a time.
func (m *mender) budget() error {
	if err := m.secondReplica(); err != nil {
		return err
	}
	const description = "a PodDisruptionBudget that lets one pod go at a time"
	for i := range m.Files.Documents {
		budget, is := m.Files.Documents[i].Defaulted().(*policyv1.PodDisruptionBudget)
		if !is || budget.Namespace != m.target.Namespace {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil &&
			selector.Matches(labels.Set(m.target.Template.Labels)) {
			return m.make(edit{i, "spec:\n  maxUnavailable: 1\n  minAvailable: null\n"}, description)
		}
	}

	var selector *metav1.LabelSelector
	switch object := m.target.Object.(type) {
	case *appsv1.Deployment:
		selector = object.Spec.Selector
	case *appsv1.StatefulSet:
		selector = object.Spec.Selector
	}
	selectorText, err := yaml.Marshal(selector)
	if err != nil {
		return err
	}
	identity, err := identify(&m.Files.Documents[m.document])
	if err != nil {
		return err
	}
	spec := nest("maxUnavailable: 1\n"+nest(string(selectorText), "selector"), "spec")
	return m.make(edit{-1, fmt.Sprintf("apiVersion: policy/v1\nkind: PodDisruptionBudget\n%s%s", identity, spec)},
		description)
}
