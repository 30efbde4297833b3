package control_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const (
	nearWeb  = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}"
	avoidWeb = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + nearWeb + "]}},"
	joinWeb  = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + nearWeb + "]}},"
	hostPort = "containers: [{name: app, image: v1, ports: [{containerPort: 80, hostPort: 8080}]}]"
)

// placement is a pod's node, or why it has none.
func (c *cluster) placement(name string) string {
	pod := get(c, c.Pods, name)
	return pod.Spec.NodeName + workload.Condition(pod, corev1.PodScheduled).Message
}

func (c *cluster) editNode(name string, change func(*corev1.Node)) { edit(c, c.Nodes, name, change) }

func TestUnschedulablePodSaysWhy(t *testing.T) {
	for name, tt := range map[string]struct {
		node             corev1.NodeSpec
		neighbour, spec  string
		why              string
		neighbourIsCause bool
	}{
		"cordon": {node: corev1.NodeSpec{Unschedulable: true}, why: "1 node(s) were unschedulable"},
		"taint": {
			node: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
			why:  "1 node(s) had untolerated taint(s)",
		},
		"selector": {spec: "nodeSelector: {disk: ssd},", why: "1 node(s) didn't match Pod's node affinity/selector"},
		"resources": {
			spec: "containers: [{name: app, image: v1, resources: {requests: {cpu: 3, memory: 5Gi}}}]",
			why:  "1 Insufficient cpu, 1 Insufficient memory",
		},
		"SCHED-1 an init container runs beside earlier sidecars": {
			spec: "initContainers: [{name: a, image: v1, restartPolicy: Always, resources: {requests: {cpu: 1}}}, " +
				"{name: b, image: v1, resources: {requests: {cpu: 1100m}}}],",
			why: "1 Insufficient cpu",
		},
		"host port": {
			neighbour:        hostPort,
			spec:             hostPort,
			why:              "1 node(s) didn't have free ports for the requested pod ports",
			neighbourIsCause: true,
		},
		"anti-affinity": {
			spec: avoidWeb, why: "1 node(s) didn't match pod anti-affinity rules", neighbourIsCause: true,
		},
		"another's antipathy": {
			neighbour:        avoidWeb,
			why:              "1 node(s) didn't satisfy existing pods anti-affinity rules",
			neighbourIsCause: true,
		},
		"affinity": {
			spec: "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " +
				"kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}},",
			why: "1 node(s) didn't match pod affinity rules",
		},
		"spread without a label": {
			spec: "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, " +
				"labelSelector: {}}],",
			why: "1 node(s) didn't match pod topology spread constraints (missing required label)",
		},
		"missing claim": {
			spec: "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],",
			why:  `persistentvolumeclaim "data" not found`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.createPod("neighbour", "web", tt.neighbour)
				c.editNode("node-1", func(node *corev1.Node) { node.Spec = tt.node })
				c.createPod("pod", "web", tt.spec)
				why := "0/1 nodes are available: " + tt.why + "."
				expect(c, "SCHED-2: condition", c.placement("pod"), why)
				expect(c, "SCHED-2: event", c.events("FailedScheduling"), []string{why})
				if tt.neighbourIsCause {
					c.deletePod("neighbour")
					expect(c, "a terminating pod holds its place", c.placement("pod"), why)
					c.pass(stopTime)
					expect(c, "afterwards", c.placement("pod"), "node-1")
				}
			})
		})
	}
}

func TestPlacement(t *testing.T) {
	for name, tt := range map[string]struct {
		spec string
		want []string
	}{
		"replicas spread by default": {"", []string{"node-1", "node-2", "node-3"}},
		"affinity gathers":           {joinWeb, []string{"node-1", "node-1", "node-1"}},
		"anti-affinity by zone": {
			"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, " +
				"labelSelector: {}}]}},", []string{"", "node-1", "node-3"},
		},
		"preferred node": {
			"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: " +
				"{matchExpressions: [{key: zone, operator: In, values: [b]}]}}]}},", []string{"node-3"},
		},
		"preferred anti-affinity": {
			"affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, " +
				"podAffinityTerm: {topologyKey: zone, labelSelector: {}}}]}},", []string{"node-1", "node-3"},
		},
		"even zones": {
			"topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, " +
				"labelSelector: {}}],", []string{"node-1", "node-2", "node-3", "node-3"},
		},
		"even zones if possible": {
			"topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, " +
				"labelSelector: {}}],", []string{"node-1", "node-2", "node-3", "node-3"},
		},
		"too few zones": {
			"topologySpreadConstraints: [{maxSkew: 1, minDomains: 3, topologyKey: zone, whenUnsatisfiable: " +
				"DoNotSchedule, labelSelector: {}}],", []string{"", "node-1", "node-3"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				for name, zone := range map[string]string{"node-1": "a", "node-2": "a", "node-3": "b"} {
					c.editNode(name, func(node *corev1.Node) { node.Labels["zone"] = zone })
				}
				c.createWorkload("ReplicaSet", "web", "replicas: 0,", tt.spec)
				edit(c, c.ReplicaSets, "web", func(set *appsv1.ReplicaSet) { *set.Spec.Replicas = int32(len(tt.want)) })
				expect(c, "nodes", nodesOf(c.active()), tt.want)
			})
		})
	}
}

func TestGatedPodWaits(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createPod("pod", "web", "schedulingGates: [{name: example.com/gate}],")
		expect(c, "gated", nodesOf(c.active()), []string{""})
		edit(c, c.Pods, "pod", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = nil })
		expect(c, "SCHED-1", c.events("Scheduled"), []string{"Successfully assigned default/pod to node-1"})
	})
}

func TestHigherPriorityGetsTheRoom(t *testing.T) {
	simulate(t, 0, func(c *cluster) {
		const large = "containers: [{name: app, image: v1, resources: {requests: {cpu: 2}}}]"
		c.create("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}")
		c.createPod("first", "web", large)
		c.createPod("urgent", "web", "priorityClassName: high, "+large)
		c.addNode("node-1")
		c.pass(0)
		expect(c, "urgent", c.placement("urgent"), "node-1")
		expect(c, "first", c.placement("first"), "0/1 nodes are available: 1 Insufficient cpu.")
	})
}

func TestFailedNodeLosesItsPodsWhateverTheBudget(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		c.deploy("replicas: 2,")
		c.create(webService, "")
		c.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 2, " +
			"selector: {}}}")
		c.editNode("node-1", func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.FailedAnnotation, "true")
		})
		taints := func() []string {
			return each(get(c, c.Nodes, "node-1").Spec.Taints, func(taint corev1.Taint) string {
				return taint.ToString()
			})
		}
		expect(c, "taints", taints(), []string{
			"node.kubernetes.io/unreachable:NoSchedule", "node.kubernetes.io/unreachable:NoExecute",
		})
		expect(c, "ready addresses", len(get(c, c.Endpoints, "web").Subsets[0].Addresses), 1)

		c.pass(299 * time.Second)
		c.restart()
		expect(c, "within the toleration", nodesOf(c.active()), []string{"node-1", "node-2"})
		c.pass(time.Second)
		expect(c, "after it", nodesOf(c.active()), []string{"node-2", "node-2"})
		expect(c, "cause", workload.Condition(c.PodsOn("node-1")[0], corev1.DisruptionTarget).Reason,
			"DeletionByTaintManager")

		c.editNode("node-1", func(node *corev1.Node) { node.Annotations = nil })
		c.must(workload.UpdateStatus(c.Nodes, get(c, c.Nodes, "node-1"), func(node *corev1.Node) {
			node.Status.Conditions[0].Status = corev1.ConditionTrue
		}))
		c.pass(0)
		expect(c, "taints after recovery", taints(), nil)
	})
}

func TestNoExecuteTaint(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createPod("always", "web", "tolerations: [{key: evacuate, operator: Exists}],")
		c.createPod("briefly", "web",
			"tolerations: [{key: evacuate, operator: Exists, effect: NoExecute, tolerationSeconds: 30}],")
		c.createPod("never", "web", "")
		c.pass(time.Hour)
		c.editNode("node-1", func(node *corev1.Node) {
			node.Spec.Taints = []corev1.Taint{{Key: "evacuate", Effect: corev1.TaintEffectNoExecute}}
		})
		expect(c, "at once", names(c.active()), []string{"always", "briefly"})
		c.pass(30 * time.Second)
		expect(c, "later", names(c.active()), []string{"always"})
	})
}

func TestPodsOfARemovedNodeAreReplaced(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		c.deploy("replicas: 2,")
		remove(c, c.Nodes, "node-2", metav1.DeletePropagationBackground)
		expect(c, "nodes", nodesOf(c.Pods.List(ns)), []string{"node-1", "node-1"})
	})
}
