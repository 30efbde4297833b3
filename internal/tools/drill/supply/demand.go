package supply

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// demand is what the pods of one document ask of the nodes.
type demand struct {
	podSource
	labels labels.Set
	// replicas run all the time, and surge more during a rollout.
	replicas, surge int
}

func (p *planner) demandOf(pod podSource) demand {
	d := demand{podSource: pod, labels: pod.object.GetLabels(), replicas: 1}
	if template, _ := kube.PodTemplate(pod.object); template != nil {
		d.labels = template.Labels
	}
	switch o := pod.object.(type) {
	case *appsv1.Deployment:
		d.replicas = p.scaled(pod, o.Spec.Replicas)
		surge, _ := kube.RolloutLimits(o.Spec.Strategy, d.replicas)
		d.surge = min(surge, d.replicas)
	case *appsv1.StatefulSet:
		d.replicas = p.scaled(pod, o.Spec.Replicas)
	case *batchv1.Job:
		d.replicas = int(ptr.Deref(o.Spec.Parallelism, 1))
	}
	return d
}

// scaled raises a replica count to the least that an autoscaler keeps.
func (p *planner) scaled(pod podSource, replicas *int32) int {
	count := ptr.Deref(replicas, 1)
	for _, s := range p.sources {
		if scaler, is := s.object.(*autoscalingv2.HorizontalPodAutoscaler); is && count > 0 {
			target := scaler.Spec.ScaleTargetRef
			if pod.key() == (key{target.Kind, s.Namespace(), target.Name}) {
				count = max(count, ptr.Deref(scaler.Spec.MinReplicas, 1))
			}
		}
	}
	return int(count)
}

func (d demand) count(withSurge bool) int {
	if withSurge {
		return d.replicas + d.surge
	}
	return d.replicas
}

func (d demand) onEveryNode() bool {
	_, is := d.object.(*appsv1.DaemonSet)
	return is
}

func forWindows(spec *corev1.PodSpec) bool {
	return spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows)
}

// choices gives, for each node label that must be there, the values that will do.
type choices map[string][]string

// labelChoices lists the ways to satisfy a pod's node selector and required node affinity, one for each term.
func (d demand) labelChoices() []choices {
	selected := choices{}
	for name, value := range d.spec.NodeSelector {
		selected[name] = []string{value}
	}
	required := ptr.Deref(ptr.Deref(d.spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{}).
		RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return []choices{selected}
	}
	var ways []choices
	for _, term := range required.NodeSelectorTerms {
		way := choices{}
		for _, rule := range term.MatchExpressions {
			if values := valuesFor(rule); len(values) > 0 {
				way = way.and(choices{rule.Key: values})
			}
		}
		ways = append(ways, way.and(selected))
	}
	return ways
}

// anyValue is given to a label that only has to exist.
const anyValue = "true"

func valuesFor(rule corev1.NodeSelectorRequirement) []string {
	switch rule.Operator {
	case corev1.NodeSelectorOpIn:
		return rule.Values
	case corev1.NodeSelectorOpExists:
		return []string{anyValue}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		bound, err := strconv.Atoi(append(rule.Values, "")[0])
		if err != nil {
			return nil
		}
		if rule.Operator == corev1.NodeSelectorOpGt {
			return []string{strconv.Itoa(bound + 1)}
		}
		return []string{strconv.Itoa(bound - 1)}
	default:
		return nil
	}
}

// and keeps the values that suit both. Where there are none it takes the other's, and accepts then decides.
func (c choices) and(other choices) choices {
	both := maps.Clone(c)
	for name, values := range other {
		shared := slices.DeleteFunc(slices.Clone(c[name]), func(v string) bool { return !slices.Contains(values, v) })
		if len(shared) == 0 {
			shared = values
		}
		both[name] = shared
	}
	return both
}

func (d demand) accepts(node *corev1.Node) bool {
	matches, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *d.spec}).Match(node)
	return err == nil && matches
}

func (d demand) antiAffinity() []corev1.PodAffinityTerm {
	rules := ptr.Deref(ptr.Deref(d.spec.Affinity, corev1.Affinity{}).PodAntiAffinity, corev1.PodAntiAffinity{})
	return rules.RequiredDuringSchedulingIgnoredDuringExecution
}

func (d demand) affinity() []corev1.PodAffinityTerm {
	rules := ptr.Deref(ptr.Deref(d.spec.Affinity, corev1.Affinity{}).PodAffinity, corev1.PodAffinity{})
	return rules.RequiredDuringSchedulingIgnoredDuringExecution
}

func (d demand) selects(term corev1.PodAffinityTerm, other demand) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other.Namespace())
	if len(term.Namespaces) == 0 && d.Namespace() == other.Namespace() {
		inScope = true
	}
	return err == nil && inScope && selector.Matches(other.labels)
}

// shuns reports whether a pod of d may not share a node with one of other, which may be d itself.
func (d demand) shuns(other demand) bool {
	if slices.ContainsFunc(d.antiAffinity(), func(term corev1.PodAffinityTerm) bool { return d.selects(term, other) }) {
		return true
	}
	return slices.ContainsFunc(d.hostPorts(), func(port int32) bool { return slices.Contains(other.hostPorts(), port) })
}

func (d demand) hostPorts() (ports []int32) {
	for c := range kube.Containers(d.spec) {
		for _, port := range c.Ports {
			if d.spec.HostNetwork {
				ports = append(ports, port.ContainerPort)
			} else if port.HostPort != 0 {
				ports = append(ports, port.HostPort)
			}
		}
	}
	return ports
}

// spreads lists the constraints that keep a pod from being scheduled.
func (d demand) spreads() []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(d.spec.TopologySpreadConstraints),
		func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable != corev1.DoNotSchedule })
}
