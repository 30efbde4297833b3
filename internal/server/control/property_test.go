package control_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/node"
	"github.com/evenkeel-project/evenkeel/internal/server/node/nodetest"
)

var seeds = flag.Uint64("seeds", 16, "how many random histories TestPromisesHoldUnderRandomFaults plays")

const (
	movesPerHistory = 60
	historyNodes    = 3
)

// The real controllers, node and route table run on a simulated runtime. A
// seed fixes the moves; the order of goroutines within one instant is free.
func TestPromisesHoldUnderRandomFaults(t *testing.T) {
	checks := map[string]int{}
	var played int
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				played++
				h := newHistory(t, seed, checks)
				for range movesPerHistory {
					h.move()
				}
				h.stopFaults()
				h.expectConvergence()
			})
		})
	}
	for _, promise := range []string{"floor", "surge", "budget", "route", "route on request"} {
		if played > 1 && checks[promise] == 0 {
			t.Errorf("no history tested the %s", promise)
		}
	}
	t.Log("checks made:", checks)
}

type history struct {
	*cluster
	random     *rand.Rand
	referee    *referee
	runtime    *nodetest.Runtime
	nodeConfig node.Config
	stopNode   func()
}

func (l limit) String() string {
	if l.percent {
		return strconv.Itoa(l.value) + "%"
	}
	return strconv.Itoa(l.value)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newHistory(t *testing.T, seed uint64, checks map[string]int) *history {
	random := rand.New(rand.NewPCG(seed, 0))
	some := []limit{{1, false}, {2, false}, {25, true}, {50, true}}
	p := promises{
		surge: pick(random, some...), unavailable: pick(random, some...), budgetUnavailable: pick(random, some...),
		minReady: pick(random, 0, 3*time.Second),
	}
	*pick(random, &p.surge, &p.unavailable, new(limit)) = limit{}

	h := &history{cluster: newCluster(t), random: random}
	routes := route.NewTable(route.Config{Mode: route.Safe})
	h.referee = &referee{
		t: t, promises: p, routes: routes, checks: checks,
		pods: map[types.UID]*corev1.Pod{}, lost: map[types.UID]time.Time{}, excused: map[types.UID]bool{},
	}
	h.Pods.OnChange(routes.SetPod)
	h.Services.OnChange(routes.SetService)
	h.EndpointSlices.OnChange(routes.SetSlice)
	h.OnAnyChange(h.referee.observe)

	h.nodeConfig, h.runtime = nodetest.Config(t, h.Registry)
	h.nodeConfig.Nodes, h.nodeConfig.Traffic = historyNodes, routes
	_, h.stopNode = nodetest.Start(t, h.nodeConfig)

	t.Logf("surge %v, unavailable %v, budget %v, minReady %v", p.surge, p.unavailable, p.budgetUnavailable, p.minReady)
	h.create(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {evenkeel/rollback-on-failure: "%t"}}
spec:
  replicas: %d
  minReadySeconds: %d
  progressDeadlineSeconds: 15
  revisionHistoryLimit: 2
  strategy: {rollingUpdate: {maxSurge: %v, maxUnavailable: %v}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      automountServiceAccountToken: false
      tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}]
      containers:
      - name: app
        image: v1
        command: [serve, term=2s]
        readinessProbe: {exec: {command: [ready, up=1s]}, periodSeconds: 2, failureThreshold: 1}
        livenessProbe: {exec: {command: [live]}, periodSeconds: 3, failureThreshold: 2}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: %v, selector: {matchLabels: {app: web}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: everyone}, spec: {publishNotReadyAddresses: true, selector: {app: web}, ports: [{port: 80}]}}`,
		pick(random, true, false), 1+random.IntN(8), int(p.minReady.Seconds()),
		p.surge, p.unavailable, p.budgetUnavailable)
	h.create(webService, "")
	h.pass(10 * time.Second)
	return h
}

func (h *history) note(format string, args ...any) {
	h.t.Logf("%s %v: %s", time.Now().Format("04:05.000"), h.sizes(), fmt.Sprintf(format, args...))
}

// move makes one random change, and lets a random time pass.
func (h *history) move() {
	kind, n, flip := h.random.IntN(20), h.random.IntN(1000), h.random.IntN(2) == 0
	pods := h.active()
	switch {
	case kind < 4:
		image := []string{"v1", "v2", "v3", broken}[n%4]
		h.note("update to %s", image)
		h.release(image)
	case kind < 6:
		h.note("scale to %d", n%10)
		h.scale(int32(n % 10))
	case kind < 7:
		h.note("paused: %t", n%3 == 0)
		h.pause(n%3 == 0)
	case kind < 8:
		h.note("node-%d failed: %t", 1+n%historyNodes, flip)
		h.failNode(1+n%historyNodes, flip)
	case kind < 9:
		h.note("restart the server")
		h.stopNode()
		h.restart()
		_, h.stopNode = nodetest.Start(h.t, h.nodeConfig)
	case len(pods) == 0:
	case kind < 12:
		h.note("evict all at once")
		h.must(loop.Each(pods, func(pod *corev1.Pod) error {
			err := h.Evict(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: pod.Name}})
			if !apierrors.IsTooManyRequests(err) {
				return workload.IgnoreGone(err)
			}
			return nil
		}))
	default:
		h.harm(pods[n%len(pods)], kind-12)
	}
	h.pass(pick(h.random, 0, 100*time.Millisecond, time.Second, 3*time.Second, 8*time.Second))
}

func (h *history) harm(pod *corev1.Pod, kind int) {
	switch kind {
	case 0:
		h.note("delete %s", pod.Name)
		h.referee.excuse(pod)
		h.deletePod(pod.Name)
	case 1, 2:
		h.note("crash %s", pod.Name)
		h.runtime.Crash(pod.UID, 1)
	case 3:
		h.note("fail the liveness of %s", pod.Name)
		h.runtime.SetFailing(pod.UID, "live", true)
	case 4, 5:
		h.note("fail the readiness of %s", pod.Name)
		h.runtime.SetFailing(pod.UID, "ready", true)
	default:
		h.note("let all probes pass")
		h.healProbes()
	}
}

func (h *history) release(image string) {
	edit(h.cluster, h.Deployments, "web", func(d *appsv1.Deployment) {
		container := &d.Spec.Template.Spec.Containers[0]
		container.Image, container.ReadinessProbe.Exec.Command = image, []string{"ready", "up=1s"}
		if image == broken {
			container.ReadinessProbe.Exec.Command = []string{"exit=1"}
		}
	})
}

func (h *history) pause(paused bool) {
	edit(h.cluster, h.Deployments, "web", func(d *appsv1.Deployment) { d.Spec.Paused = paused })
}

func (h *history) failNode(number int, failed bool) {
	h.editNode(fmt.Sprint("node-", number), func(node *corev1.Node) {
		delete(node.Annotations, kube.FailedAnnotation)
		if failed {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.FailedAnnotation, "true")
		}
	})
}

func (h *history) healProbes() {
	for _, pod := range h.Pods.List(ns) {
		h.runtime.SetFailing(pod.UID, "ready", false)
		h.runtime.SetFailing(pod.UID, "live", false)
	}
}

// stopFaults ends all faults, and goes on from whatever state the last good template finds.
func (h *history) stopFaults() {
	h.note("the faults stop")
	h.healProbes()
	for i := range historyNodes {
		h.failNode(i+1, false)
	}
	h.pause(false)
	if get(h.cluster, h.Deployments, "web").Spec.Template.Spec.Containers[0].Image == broken {
		h.release("v1")
	}
	h.pass(7 * time.Minute) // beyond the longest crash back-off
}

func (h *history) expectConvergence() {
	c, d := h.cluster, get(h.cluster, h.Deployments, "web")
	pods, replicas := h.Pods.List(ns), int(*d.Spec.Replicas)
	expect(c, "pods", images(pods), slices.Repeat([]string{d.Spec.Template.Spec.Containers[0].Image}, replicas))
	expect(c, "available", int(d.Status.AvailableReplicas), replicas)
	expect(c, "progress", h.progress(), "True NewReplicaSetAvailable")
	expect(c, "healthy by the budget", int(get(c, h.PodDisruptionBudgets, "web").Status.CurrentHealthy), replicas)
	uids := slices.Sorted(slices.Values(each(pods, (*corev1.Pod).GetUID)))
	expect(c, "routes", slices.Sorted(slices.Values(h.referee.routes.Backends(ns, "web", ""))), uids)
	sandboxes, err := h.runtime.Sandboxes(h.t.Context())
	h.must(err)
	expect(c, "sandboxes", len(sandboxes), replicas)
}
