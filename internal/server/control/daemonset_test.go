package control_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

func (c *cluster) setAgentImage(image string) {
	edit(c, c.DaemonSets, "agent", func(set *appsv1.DaemonSet) { set.Spec.Template.Spec.Containers[0].Image = image })
}

func TestDaemonSetFollowsEligibleNodes(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		taint := func(name string, effect corev1.TaintEffect) {
			c.editNode(name, func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "special", Effect: effect}}
			})
		}
		c.editNode("node-1", func(node *corev1.Node) { node.Spec.Unschedulable = true })
		taint("node-3", corev1.TaintEffectNoSchedule)
		c.createWorkload("DaemonSet", "agent", "", "")
		expect(c, "DS-1", nodesOf(c.active()), []string{"node-1", "node-2"})

		c.addNode("node-4")
		taint("node-2", corev1.TaintEffectNoSchedule)
		c.report(c.PodsOn("node-1")[0], exited(1))
		c.pass(time.Minute)
		expect(c, "DS-1: pods", nodesOf(c.active()), []string{"node-1", "node-2", "node-4"})
		status := get(c, c.DaemonSets, "agent").Status
		expect(c, "status",
			[]int32{status.DesiredNumberScheduled, status.NumberAvailable, status.NumberMisscheduled}, []int32{2, 2, 1})
		taint("node-2", corev1.TaintEffectNoExecute)
		expect(c, "DS-1: evicted", nodesOf(c.active()), []string{"node-1", "node-4"})
	})
}

func TestDaemonSetUpdate(t *testing.T) {
	for name, tt := range map[string]struct {
		strategy              string
		fewestReady, mostPods int
		image                 string
	}{
		"DS-1 default": {"", 2, 3, "v2"},
		"two at once":  {"rollingUpdate: {maxUnavailable: 50%}", 1, 3, "v2"},
		"surge":        {"rollingUpdate: {maxUnavailable: 0, maxSurge: 1}", 3, 6, "v2"},
		"on delete":    {"type: OnDelete", 3, 3, "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				c.createWorkload("DaemonSet", "agent", "updateStrategy: {"+tt.strategy+"},", "")
				c.pass(time.Minute)
				fewestReady, mostPods := 3, 3
				defer c.Pods.OnChange(func(_, _ *corev1.Pod) {
					fewestReady = min(fewestReady, int(workload.Count(c.active(), kube.IsReady)))
					mostPods = max(mostPods, len(c.Pods.List(ns)))
				})()
				c.setAgentImage("v2")
				c.pass(time.Minute)
				expect(c, "fewest ready and most pods",
					[]int{fewestReady, mostPods}, []int{tt.fewestReady, tt.mostPods})
				expect(c, "images", images(c.Pods.List(ns)), slices.Repeat([]string{tt.image}, 3))
			})
		})
	}
}

func TestBrokenDaemonSetUpdateStopsAtOneNode(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.createWorkload("DaemonSet", "agent", "", "")
		c.pass(time.Minute)
		c.setAgentImage(broken)
		c.pass(time.Hour)
		expect(c, "DS-1", slices.Sorted(slices.Values(images(c.active()))), []string{broken, "v1", "v1"})
		c.setAgentImage("v1")
		c.pass(time.Minute)
		expect(c, "reverted", images(c.active()), []string{"v1", "v1", "v1"})
	})
}

func TestFinalizerOnAnEndedPodLeavesNoNodeWithoutItsDaemon(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("DaemonSet", "agent", "", "")
		c.pass(time.Minute)
		edit(c, c.Pods, c.active()[0].Name, func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/hold"} })
		c.setAgentImage("v2")
		c.pass(time.Minute)
		expect(c, "DS-1: running", images(c.active()), []string{"v2"})
		expect(c, "kept and available",
			[]int{len(c.Pods.List(ns)), int(get(c, c.DaemonSets, "agent").Status.NumberAvailable)}, []int{2, 1})
	})
}
