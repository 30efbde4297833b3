//go:build linux

package proxies_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Every example's workload has this name and port.
var web = workload.Ref{Kind: workload.Deployment, Namespace: "default", Name: "web"}

const webPort = "8080"

// stage is a cluster with a trial's workload and the real proxies.
type stage struct {
	trial
	t        *testing.T
	cluster  *testenv.Cluster
	follower *follow.Follower
	proxies  []*realProxy
	models   []*balancer.Balancer

	mu      sync.Mutex
	offered []balancer.Backend
	// stalled is set if the machine was so busy that the sides may not have got the same load and endpoints.
	stalled   atomic.Bool
	disrupted atomic.Bool
}

// longestStall is how late an endpoint change may be, beyond the lag.
const longestStall = 400 * time.Millisecond

func setUp(t *testing.T, tr trial) *stage {
	s := &stage{trial: tr, t: t, cluster: testenv.Start(t, "--runtime=process", "--allow-egress=false")}
	applyProxies(t, s.cluster)
	s.apply(tr.file)
	for _, name := range checked {
		s.proxies = append(s.proxies, awaitProxy(t, s.cluster, name))
	}
	var err error
	s.follower, err = follow.Follow(t.Context(), s.cluster.Client, web.Namespace, s.workload().Selector)
	testenv.Must(t, err)
	t.Cleanup(s.follower.Close)
	t.Cleanup(func() {
		// The grace periods that remain would only slow the test.
		_ = s.cluster.Interrupt(t)
	})
	return s
}

func (s *stage) apply(file string) {
	testenv.Must(s.t, apply.Set(s.t.Context(), s.cluster.Config, readManifest(s.t, file), apply.Options{}))
}

func (s *stage) workload() *workload.Workload {
	w, err := workload.Get(s.t.Context(), s.cluster.Client, web)
	testenv.Must(s.t, err)
	return w
}

func serving(pod *corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return ready && pod.DeletionTimestamp == nil
}

// learntLate reports whether a pod was still thought to serve well after its deletion.
func learntLate(pod *corev1.Pod, lastServed time.Time) bool {
	grace := ptr.Deref(pod.DeletionGracePeriodSeconds, 0)
	if pod.DeletionTimestamp == nil || grace == 0 {
		return false
	}
	deleted := pod.DeletionTimestamp.Add(-time.Duration(grace) * time.Second)
	const rounding = time.Second
	return lastServed.Sub(deleted) > rounding+longestStall
}

// feed gives every proxy and model the same endpoints until the test ends: a pod comes at once, and goes late.
func (s *stage) feed() {
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	ctx := s.t.Context()
	running.Go(func() {
		var offered []balancer.Backend
		lastServed := map[types.UID]time.Time{}
		for last := time.Now(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if time.Since(last) > longestStall {
				s.stalled.Store(true)
			}
			last = time.Now()
			next := slices.Clone(offered)
			for _, pod := range s.follower.Pods() {
				if learntLate(pod, lastServed[pod.UID]) {
					s.stalled.Store(true)
				}
				if !serving(pod) {
					continue
				}
				lastServed[pod.UID] = time.Now()
				address := net.JoinHostPort(pod.Status.PodIP, webPort)
				backend := balancer.Backend{
					Pod: pod.Name, UID: pod.UID, Address: address, Established: !s.disrupted.Load(),
				}
				if !slices.ContainsFunc(next, func(b balancer.Backend) bool { return b.UID == pod.UID }) {
					next = append(next, backend)
				}
			}
			next = slices.DeleteFunc(next, func(b balancer.Backend) bool {
				return time.Since(lastServed[b.UID]) > s.lag
			})
			if !slices.Equal(next, offered) {
				offered = next
				s.offer(ctx, offered)
			}
		}
	})
}

func (s *stage) offer(ctx context.Context, backends []balancer.Backend) {
	var addresses []string
	for _, backend := range backends {
		addresses = append(addresses, backend.Address)
	}
	var told sync.WaitGroup
	for _, proxy := range s.proxies {
		told.Go(func() {
			if err := proxy.setEndpoints(ctx, addresses); err != nil && ctx.Err() == nil {
				s.t.Errorf("give %s its endpoints: %v", proxy.name, err)
			}
		})
	}
	for _, model := range s.models {
		model.SetBackends(backends)
	}
	told.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offered = backends
}

// settled says what is still to happen before new pods alone, and all of them, get the traffic.
func (s *stage) settled(old []*corev1.Pod) error {
	pods := s.follower.Pods()
	for _, pod := range pods {
		if !serving(pod) || slices.ContainsFunc(old, func(o *corev1.Pod) bool { return o.UID == pod.UID }) {
			return fmt.Errorf("pod %s is old or not ready", pod.Name)
		}
	}
	w := s.workload()
	if w.Pending != "" {
		return errors.New(w.Pending)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(pods) != w.Replicas || len(s.offered) != w.Replicas {
		return fmt.Errorf("%d pods exist and %d are offered, for %d replicas", len(pods), len(s.offered), w.Replicas)
	}
	return nil
}

// stuck lists the trials whose last step never ends, which is their fault. They are watched for stuckFor.
var stuck = []string{"blocking-budget-broken", "shared-configmap-broken"}

const stuckFor = 6 * time.Second

// disrupt does what drill would: it evicts every pod, restarts them, or rolls out a release and undoes that.
func (s *stage) disrupt() {
	s.disrupted.Store(true)
	old, before := s.follower.Pods(), s.workload()
	step := func() {}
	switch {
	case s.evicts:
		evictions := rate.Sometimes{Interval: 500 * time.Millisecond}
		step = func() { evictions.Do(func() { s.evict(old) }) }
	case s.release == "":
		s.cluster.Kubectl(s.t, "rollout", "restart", web.String())
	default:
		s.apply(s.release)
		testenv.Eventually(s.t, "the release", func() error { return s.settled(old) })
		old = s.follower.Pods()
		testenv.Must(s.t, workload.RollBack(s.t.Context(), s.cluster.Client, before, s.workload()))
	}
	began := time.Now()
	testenv.Eventually(s.t, "the pods to be replaced", func() error {
		step()
		if slices.Contains(stuck, s.name) && time.Since(began) > stuckFor {
			return nil
		}
		return s.settled(old)
	})
}

func (s *stage) evict(pods []*corev1.Pod) {
	for _, pod := range pods {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
		// The client would sleep through a Retry-After.
		err := s.cluster.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
			SubResource("eviction").MaxRetries(0).Body(eviction).Do(s.t.Context()).Error()
		if !apierrors.IsTooManyRequests(err) && !apierrors.IsNotFound(err) {
			testenv.Must(s.t, err)
		}
	}
}
