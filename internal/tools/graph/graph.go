// Package graph works out how workloads, Services, PodDisruptionBudgets, autoscalers and routes
// refer to each other, from files or from a cluster's objects.
package graph

import (
	"cmp"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Node is a defaulted object and, unless it is from a cluster, its source.
type Node struct {
	Object kube.Object
	Doc    *manifest.Document
}

// Kind is the object's kind, such as Deployment.
func (n *Node) Kind() string { return n.Object.GetObjectKind().GroupVersionKind().Kind }

// Is reports whether the object is of a kind, in an API group that ends in group.
func (n *Node) Is(group, kind string) bool {
	gvk := n.Object.GetObjectKind().GroupVersionKind()
	return gvk.Kind == kind && strings.HasSuffix(gvk.Group, group)
}

// Decode fills into with the parts of the object that it has fields for.
func (n *Node) Decode(into any) error {
	encoded, err := json.Marshal(n.Object)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// Name is KIND/NAME.
func (n *Node) Name() string {
	return n.Kind() + "/" + cmp.Or(n.Object.GetName(), n.Object.GetGenerateName())
}

// SharesNamespace allows for Helm's output, where an object that names no namespace goes to the release's.
func (n *Node) SharesNamespace(other *Node) bool {
	inRelease := func(n *Node) bool { return n.Doc != nil && n.Doc.Template != "" && n.Doc.Object.GetNamespace() == "" }
	return n.Object.GetNamespace() == other.Object.GetNamespace() || inRelease(n) || inRelease(other)
}

// Closeness grows with the directories that two nodes' files have in common.
func (n *Node) Closeness(other *Node) (common int) {
	if n.Doc == nil || other.Doc == nil || n.Doc.File == other.Doc.File {
		return math.MaxInt
	}
	a, b := strings.Split(filepath.ToSlash(n.Doc.File), "/"), strings.Split(filepath.ToSlash(other.Doc.File), "/")
	for common < min(len(a), len(b)) && a[common] == b[common] {
		common++
	}
	return common
}

// Budget is a PodDisruptionBudget and the workloads that it covers.
type Budget struct {
	*Node
	Spec     *policyv1.PodDisruptionBudgetSpec
	Selected []*Workload
}

// Autoscaler is a HorizontalPodAutoscaler.
type Autoscaler struct {
	*Node
	Spec *autoscalingv2.HorizontalPodAutoscalerSpec
}

// Graph is some objects, in the order given, and the links between them.
type Graph struct {
	Nodes     []*Node
	Workloads []*Workload
	Services  []*Service
	Budgets   []*Budget
	// GatewayRoutes are the HTTPRoutes and GRPCRoutes.
	GatewayRoutes []*GatewayRoute
	// Alternatives is set when the files define some object twice. They are
	// then not one deployment, so an object is linked only to its nearest matches.
	Alternatives bool
}

// FromFiles links what was read from a user's files.
func FromFiles(set *manifest.Set) *Graph {
	g, seen := &Graph{}, map[string]bool{}
	for i := range set.Documents {
		n := &Node{Object: set.Documents[i].Defaulted(), Doc: &set.Documents[i]}
		g.Nodes = append(g.Nodes, n)
		if n.Doc.Hook == nil && n.Object.GetName() != "" {
			id := n.Object.GetNamespace() + "/" + n.Name()
			g.Alternatives = g.Alternatives || seen[id]
			seen[id] = true
		}
	}
	g.link()
	return g
}

// FromObjects links objects as a cluster stores them. It does not change them.
func FromObjects(objects []kube.Object) *Graph {
	g := &Graph{}
	for _, object := range objects {
		g.Nodes = append(g.Nodes, &Node{Object: object})
	}
	g.link()
	return g
}

func (g *Graph) link() {
	for _, n := range g.Nodes {
		if w := newWorkload(n); w != nil {
			g.Workloads = append(g.Workloads, w)
		}
	}
	for _, n := range g.Nodes {
		switch o := n.Object.(type) {
		case *corev1.Service:
			s := &Service{Node: n, Spec: &o.Spec, Selected: g.selectedBy(n)}
			g.Services = append(g.Services, s)
			for _, w := range s.Selected {
				w.Services = append(w.Services, s)
			}
		case *policyv1.PodDisruptionBudget:
			b := &Budget{Node: n, Spec: &o.Spec, Selected: g.selectedBy(n)}
			g.Budgets = append(g.Budgets, b)
			for _, w := range b.Selected {
				w.Budgets = append(w.Budgets, b)
			}
		case *autoscalingv2.HorizontalPodAutoscaler:
			target := o.Spec.ScaleTargetRef.Kind + "/" + o.Spec.ScaleTargetRef.Name
			for _, w := range g.Find(n, func(w *Workload) bool { return w.Name() == target }) {
				w.Autoscaler = &Autoscaler{n, &o.Spec}
			}
		}
	}
	for _, n := range g.Nodes {
		if ingress, ok := n.Object.(*networkingv1.Ingress); ok {
			g.addRoutes(n, ingress)
		}
		g.addCustomRoutes(n)
		g.addGatewayRoute(n)
	}
}

func (g *Graph) selectedBy(n *Node) []*Workload {
	selector := Selector(n.Object)
	return g.Find(n, func(w *Workload) bool { return selector.Matches(w.Labels) })
}

// Find returns the workloads that match, among those that a node can refer to.
func (g *Graph) Find(from *Node, match func(*Workload) bool) (found []*Workload) {
	nearest := 0
	for _, w := range g.Workloads {
		if from.SharesNamespace(w.Node) && match(w) {
			found = append(found, w)
			nearest = max(nearest, from.Closeness(w.Node))
		}
	}
	return slices.DeleteFunc(found, func(w *Workload) bool {
		return g.Alternatives && from.Closeness(w.Node) < nearest
	})
}

// OfKind returns the objects of a kind whose API group ends in group, the nearest to from first.
// Where the files hold alternatives, it leaves out those that belong with a namesake of from.
func (g *Graph) OfKind(group, kind string, from *Node) (found []*Node) {
	for _, n := range g.Nodes {
		if n.Is(group, kind) && g.Belongs(n, from) {
			found = append(found, n)
		}
	}
	slices.SortStableFunc(found, func(a, b *Node) int { return cmp.Compare(from.Closeness(b), from.Closeness(a)) })
	return found
}

// Belongs reports whether n may be deployed together with other. It is false only where the files hold
// alternatives, and n lies nearer to another object of other's name.
func (g *Graph) Belongs(n, other *Node) bool {
	if !g.Alternatives {
		return true
	}
	return !slices.ContainsFunc(g.Nodes, func(rival *Node) bool {
		same := rival.Object.GetName() == other.Object.GetName() && rival.Kind() == other.Kind()
		return same && n.Closeness(rival) > n.Closeness(other)
	})
}

// Selector says which pods a Service or a PodDisruptionBudget applies to.
func Selector(object kube.Object) labels.Selector {
	switch o := object.(type) {
	case *corev1.Service:
		if HasSelector(&o.Spec) {
			return labels.ValidatedSetSelector(o.Spec.Selector)
		}
	case *policyv1.PodDisruptionBudget:
		if selector, err := metav1.LabelSelectorAsSelector(o.Spec.Selector); err == nil {
			return selector
		}
	}
	return labels.Nothing()
}

// Selects reports whether a Service or a PodDisruptionBudget applies to pods with these labels.
func Selects(object kube.Object, podLabels labels.Set) bool {
	return Selector(object).Matches(podLabels)
}
