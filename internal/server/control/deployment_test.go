package control_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/control/deployment"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const revisionKey = "deployment.kubernetes.io/revision"

func (c *cluster) deploy(spec string) {
	c.t.Helper()
	c.createWorkload("Deployment", "web", spec, "")
	c.pass(time.Minute)
}

func (c *cluster) setImage(image string) {
	edit(c, c.Deployments, "web", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
}

func (c *cluster) scale(replicas int32) {
	edit(c, c.Deployments, "web", func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
}

func imageOf(set *appsv1.ReplicaSet) string { return set.Spec.Template.Spec.Containers[0].Image }

func (c *cluster) sizes() map[string]int32 {
	sizes := map[string]int32{}
	for _, set := range c.ReplicaSets.List(ns) {
		sizes[imageOf(set)] = *set.Spec.Replicas
	}
	return sizes
}

// watchSizes records each resize from now on, as "image size".
func (c *cluster) watchSizes() *[]string {
	var steps []string
	c.t.Cleanup(c.ReplicaSets.OnChange(func(old, now *appsv1.ReplicaSet) {
		unchanged := old != nil && now != nil && *old.Spec.Replicas == *now.Spec.Replicas
		if now != nil && !unchanged {
			steps = append(steps, fmt.Sprint(imageOf(now), " ", *now.Spec.Replicas))
		}
	}))
	steps = nil
	return &steps
}

func conditionOf(d *appsv1.Deployment, kind appsv1.DeploymentConditionType) string {
	for _, condition := range d.Status.Conditions {
		if condition.Type == kind {
			return string(condition.Status) + " " + condition.Reason
		}
	}
	return ""
}

func (c *cluster) progress() string {
	return conditionOf(get(c, c.Deployments, "web"), appsv1.DeploymentProgressing)
}

func (c *cluster) watchProgress() *[]string {
	var seen []string
	c.t.Cleanup(c.Deployments.OnChange(func(_, d *appsv1.Deployment) {
		if condition := conditionOf(d, appsv1.DeploymentProgressing); condition != "" {
			seen = slices.Compact(append(seen, condition))
		}
	}))
	return &seen
}

func TestFirstRollout(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		seen := c.watchProgress()
		c.deploy("replicas: 3,")
		expect(c, "DEPLOY-9", *seen, []string{
			"True NewReplicaSetCreated", "True ReplicaSetUpdated", "True NewReplicaSetAvailable",
		})

		d, set := get(c, c.Deployments, "web"), c.ReplicaSets.List(ns)[0]
		hash := set.Labels["pod-template-hash"]
		expect(c, "DEPLOY-2",
			[]string{
				set.Name, set.Spec.Selector.MatchLabels["pod-template-hash"], c.active()[0].Labels["pod-template-hash"],
			}, []string{"web-" + hash, hash, hash})
		expect(c, "DEPLOY-12", []string{
			d.Annotations[revisionKey], set.Annotations[revisionKey],
			set.Annotations["deployment.kubernetes.io/desired-replicas"],
			set.Annotations["deployment.kubernetes.io/max-replicas"],
		}, []string{"1", "1", "3", "4"})
		expect(c, "generations", []int64{d.Generation, d.Status.ObservedGeneration}, []int64{1, 1})
		expect(c, "DEPLOY-15", c.events("ScalingReplicaSet"), []string{
			"Scaled up replica set " + set.Name + " from 0 to 3",
		})

		c.scale(5)
		c.restart()
		expect(c, "DEPLOY-2: only a template starts a rollout", c.sizes(), map[string]int32{"v1": 5})
		for _, pod := range c.active() {
			c.report(pod, readiness(false))
		}
		c.pass(time.Hour)
		expect(c, "DEPLOY-8", conditionOf(get(c, c.Deployments, "web"), appsv1.DeploymentAvailable),
			"False MinimumReplicasUnavailable")
	})
}

func TestCompletedRolloutNeverTimesOut(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2,")
		for _, pod := range c.active() {
			c.report(pod, readiness(false))
		}
		c.pass(time.Hour)
		expect(c, "DEPLOY-10", c.progress(), "True NewReplicaSetAvailable")
	})
}

func TestStalledRolloutScalesInProportion(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 10, strategy: {rollingUpdate: {maxSurge: 3, maxUnavailable: 2}},")
		steps := c.watchSizes()
		c.setImage(broken)
		expect(c, "DEPLOY-5", *steps, []string{"broken 3", "v1 8", "broken 5"})
		expect(c, "DEPLOY-3: terminating pods are not counted", len(c.Pods.List(ns)), 15)
		status := get(c, c.Deployments, "web").Status
		expect(c, "DEPLOY-7",
			[]int32{status.Replicas, status.UpdatedReplicas, status.AvailableReplicas, status.UnavailableReplicas},
			[]int32{13, 5, 8, 5})

		c.scale(15)
		expect(c, "DEPLOY-6", c.sizes(), map[string]int32{"v1": 11, broken: 7})
		c.setImage("v2")
		c.pass(time.Minute)
		expect(c, "DEPLOY-5: a third template", c.sizes(), map[string]int32{"v1": 0, broken: 0, "v2": 15})
	})
}

func TestMinReadySecondsPacesRollout(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2, minReadySeconds: 10,")
		c.setImage("v2")
		c.pass(startTime + 10*time.Second - time.Millisecond)
		expect(c, "DEPLOY-7: before", c.sizes(), map[string]int32{"v1": 2, "v2": 1})
		c.pass(time.Millisecond)
		expect(c, "DEPLOY-7: after", c.sizes(), map[string]int32{"v1": 1, "v2": 2})
	})
}

func TestDeadlineThenUndo(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 4, progressDeadlineSeconds: 20, revisionHistoryLimit: 0,")
		c.setImage(broken)
		c.pass(19 * time.Second)
		c.restart()
		expect(c, "DEPLOY-10: before", c.progress(), "True ReplicaSetUpdated")
		c.pass(time.Second)
		expect(c, "DEPLOY-10: after", c.progress(), "False ProgressDeadlineExceeded")
		c.pass(time.Hour)
		expect(c, "DEPLOY-10: nothing rolls back", c.sizes(), map[string]int32{"v1": 3, broken: 2})

		steps := c.watchSizes()
		c.setImage("v1")
		c.pass(time.Minute)
		expect(c, "DEPLOY-4", *steps, []string{"broken 0", "v1 4"})
		expect(c, "DEPLOY-13", c.sizes(), map[string]int32{"v1": 4})
		set := c.ReplicaSets.List(ns)[0]
		expect(c, "DEPLOY-12",
			[]string{set.Annotations[revisionKey], set.Annotations[revisionKey+"-history"]}, []string{"3", "1"})
	})
}

func TestPause(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2, paused: true, progressDeadlineSeconds: 20,")
		expect(c, "DEPLOY-11: not even the first set", c.sizes(), nil)
		pause := func(paused bool) {
			edit(c, c.Deployments, "web", func(d *appsv1.Deployment) { d.Spec.Paused = paused })
		}
		pause(false)
		c.pass(time.Minute)

		pause(true)
		seen := c.watchProgress()
		c.setImage("v2")
		c.scale(3)
		c.pass(time.Hour)
		expect(c, "DEPLOY-11: scaling works", c.sizes(), map[string]int32{"v1": 3})
		pause(false)
		c.pass(time.Minute)
		expect(c, "DEPLOY-11", *seen, []string{
			"Unknown DeploymentPaused", "Unknown DeploymentResumed",
			"True ReplicaSetUpdated", "True NewReplicaSetAvailable",
		})
	})
}

func TestRecreateWaitsForOldPods(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2, strategy: {type: Recreate},")
		c.setImage("v2")
		c.pass(stopTime - time.Millisecond)
		expect(c, "DEPLOY-14: before", c.sizes(), map[string]int32{"v1": 0})
		c.pass(time.Millisecond)
		expect(c, "DEPLOY-14: after", c.sizes(), map[string]int32{"v1": 0, "v2": 2})
	})
}

func TestRollbackGoesToLastCompletedRevision(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2, progressDeadlineSeconds: 20,")
		c.setImage("v2")
		c.pass(time.Minute)
		c.setImage("abandoned")
		edit(c, c.Deployments, "web", func(d *appsv1.Deployment) {
			d.Annotations[deployment.RollbackAnnotation] = "true"
			d.Spec.Template.Spec.Containers[0].Image = broken
		})
		c.restart()
		seen := c.watchProgress()
		c.pass(time.Minute)

		expect(c, "sizes", c.sizes(), map[string]int32{"v1": 0, "v2": 2, "abandoned": 0, broken: 0})
		expect(c, "conditions", *seen, []string{
			"True ReplicaSetUpdated", "False ProgressDeadlineExceeded",
			"True ReplicaSetUpdated", "True NewReplicaSetAvailable",
		})
		expect(c, "event", c.events("RolledBack"), []string{
			"Revision 4 made no progress for 20s, with 0 of its 1 pods available; rolled back to revision 2, " +
				"the last that completed",
		})
	})
}

func TestFirstRevisionHasNothingToRollBackTo(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.create("%s", strings.NewReplacer("image: v1", "image: broken", "{name: web}",
			`{name: web, annotations: {evenkeel/rollback-on-failure: "true"}}`).
			Replace(workloadOf("Deployment", "web", "", "")))
		c.pass(15 * time.Minute)
		expect(c, "condition", c.progress(), "False ProgressDeadlineExceeded")
		expect(c, "events", c.events("RolledBack"), nil)
	})
}

func TestRolloutsAreTimed(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2, progressDeadlineSeconds: 20,")
		c.setImage(broken)
		c.pass(time.Minute)
		families, err := c.metrics.Gather()
		c.must(err)
		seconds := map[string]float64{}
		for _, metric := range families[0].GetMetric() {
			seconds[metric.GetLabel()[0].GetValue()] = metric.GetHistogram().GetSampleSum()
		}
		expect(c, families[0].GetName(), seconds, map[string]float64{"completed": 1, "deadline_exceeded": 20})
	})
}

func TestRefusedPodsShowOnTheDeployment(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("Deployment", "web", "replicas: 3,", "serviceAccountName: late,")
		failure := func() string { return conditionOf(get(c, c.Deployments, "web"), appsv1.DeploymentReplicaFailure) }
		expect(c, "condition", failure(), "True FailedCreate")
		c.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: late}}")
		c.pass(time.Second)
		expect(c, "condition", failure(), "")
		expect(c, "pods", len(c.active()), 3)
	})
}

func TestReplicaSetReplacesAdoptsAndReleases(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createPod("stray", "web", "")
		c.createWorkload("ReplicaSet", "web", "replicas: 2,", "")
		set := get(c, c.ReplicaSets, "web")
		expect(c, "RS-2: adopted", get(c, c.Pods, "stray").OwnerReferences, workload.ControlledBy(set))
		expect(c, "RS-1: event", c.events("SuccessfulCreate"), []string{"Created pod: " + c.active()[1].Name})

		edit(c, c.Pods, "stray", func(pod *corev1.Pod) { pod.Labels["app"] = "debug" })
		expect(c, "RS-2: released", get(c, c.Pods, "stray").OwnerReferences, nil)
		c.deletePod(c.app("web")[0].Name)
		c.report(c.app("web")[0], exited(1))
		expect(c, "RS-1: replaced at once", len(c.app("web")), 2)
		c.pass(time.Minute)
		expect(c, "RS-1: the failed pod stays", len(c.Pods.List(ns)), 4)
	})
}

func TestPodsThatFailAtOnceAreNotRemadeInATightLoop(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("ReplicaSet", "web", "", "")
		c.report(c.active()[0], exited(1))
		c.report(c.active()[0], exited(1))
		expect(c, "held off", len(c.active()), 0)
		c.pass(10 * time.Second)
		expect(c, "resumed", len(c.active()), 1)
	})
}

func TestScaleDownOrder(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		for _, name := range []string{"costly", "old", "cheap", "unready"} {
			c.createPod(name, "web", "")
		}
		c.pass(time.Hour)
		c.createPod("young", "web", "")
		c.createPod("unscheduled", "web", "nodeSelector: {disk: none},")
		c.pass(time.Minute)
		c.report(get(c, c.Pods, "unready"), readiness(false))
		for name, cost := range map[string]string{"costly": "5", "cheap": "-5"} {
			edit(c, c.Pods, name, func(pod *corev1.Pod) {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.PodDeletionCost, cost)
			})
		}
		c.createWorkload("ReplicaSet", "web", "replicas: 6,", "")
		for _, next := range []string{"unscheduled", "unready", "cheap", "young", "old"} {
			want := slices.DeleteFunc(names(c.active()), func(name string) bool { return name == next })
			edit(c, c.ReplicaSets, "web", func(set *appsv1.ReplicaSet) { *set.Spec.Replicas-- })
			expect(c, "RS-3", names(c.active()), want)
		}
	})
}
