package route

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

var (
	web    = types.NamespacedName{Namespace: "default", Name: "web"}
	client = netip.MustParseAddr("10.244.9.9")
)

// fixture plays the store and the endpoints controller for one Service. Pods have one-letter names.
type fixture struct {
	*Table
	t       *testing.T
	service *corev1.Service
	slice   *discoveryv1.EndpointSlice
	objects map[string]*corev1.Pod

	start     time.Time
	recordsMu sync.Mutex
	records   []string
}

func run(t *testing.T, mode Mode, edit func(*corev1.ServiceSpec), test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, objects: map[string]*corev1.Pod{}, start: time.Now(), service: &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: web.Namespace, Name: web.Name},
			Spec: corev1.ServiceSpec{
				Selector: map[string]string{"app": "web"},
				Ports:    []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}},
			},
		}}
		if edit != nil {
			edit(&f.service.Spec)
		}
		f.Table = NewTable(Config{Mode: mode, Lag: 2 * time.Second, Timeline: f})
		f.SetService(nil, f.service)
		test(f)
	})
}

func (f *fixture) Record(pod timeline.PodRef, r timeline.Record) {
	f.recordsMu.Lock()
	defer f.recordsMu.Unlock()
	f.records = append(f.records, fmt.Sprint(r.Time.Sub(f.start), " ", pod.Name, " ", r.Kind))
}

func (f *fixture) setPod(name string, ready, terminating bool) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: web.Namespace, Name: name, UID: types.UID(name), Labels: f.service.Spec.Selector,
		},
	}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	if terminating {
		pod.DeletionTimestamp = new(metav1.Now())
	}
	f.SetPod(f.objects[name], pod)
	f.objects[name] = pod
}

func (f *fixture) removePod(name string) {
	f.SetPod(f.objects[name], nil)
	delete(f.objects, name)
}

func (f *fixture) publish() {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: web.Namespace, Name: "web-1", Labels: map[string]string{discoveryv1.LabelServiceName: web.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}},
	}
	for name, pod := range f.objects {
		ready := kube.IsReady(pod) && !isTerminating(pod)
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.244.0.", name[0])},
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: name, UID: pod.UID},
			Conditions: discoveryv1.EndpointConditions{
				Ready:   new(ready || f.service.Spec.PublishNotReadyAddresses),
				Serving: new(kube.IsReady(pod)), Terminating: new(isTerminating(pod)),
			},
		})
	}
	f.SetSlice(f.slice, slice)
	f.slice = slice
}

func (f *fixture) ready(names string) {
	for _, name := range strings.Split(names, "") {
		f.setPod(name, true, false)
	}
	f.publish()
}

func (f *fixture) expect(want string) {
	f.t.Helper()
	synctest.Wait()
	got := ""
	for _, uid := range f.Backends(web.Namespace, web.Name, "") {
		got += string(uid)
	}
	if got != want {
		f.t.Errorf("at %v the routes are %q, want %q", time.Since(f.start), got, want)
	}
}

func (f *fixture) begin() *Flow { return f.Port(web, "").Begin(client, nil) }

func (f *fixture) expectDrain(name string, want time.Duration) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 15*time.Second)
	defer cancel()
	start := time.Now()
	if f.Drain(ctx, types.UID(name)); time.Since(start) != want {
		f.t.Errorf("the drain took %v, want %v", time.Since(start), want)
	}
}

// EP-4
func TestTerminatingPodsServeOnlyWhenNoneIsReady(t *testing.T) {
	for _, mode := range []Mode{Safe, Kubernetes} {
		run(t, mode, nil, func(f *fixture) {
			f.ready("ab")
			for _, step := range []struct {
				pod                string
				ready, terminating bool
				want               string
			}{{"a", true, true, "b"}, {"b", false, false, "a"}, {"a", false, true, ""}, {"b", true, false, "b"}} {
				f.setPod(step.pod, step.ready, step.terminating)
				f.publish()
				time.Sleep(2 * time.Second)
				f.expect(step.want)
			}
		})
	}
}

// EP-5
func TestKubernetesModeLagsAndWaitsForNothing(t *testing.T) {
	run(t, Kubernetes, nil, func(f *fixture) {
		f.ready("a")
		f.begin()
		f.setPod("a", true, true)
		f.ready("b")
		f.Withdraw("a")
		f.expectDrain("a", 0)
		time.Sleep(time.Second)
		f.removePod("a")
		f.publish()
		time.Sleep(time.Second - time.Millisecond)
		f.expect("ab")
		time.Sleep(time.Millisecond)
		f.expect("b")
		want := []string{
			"0s a route-added", fmt.Sprint("0s a ", timeline.Connected), "0s b route-added", "2s a route-removed",
		}
		if !slices.Equal(f.records, want) {
			f.t.Errorf("recorded %q, want %q", f.records, want)
		}
	})
}

func TestAPodThatRecoversWithinTheLagKeepsItsRoute(t *testing.T) {
	run(t, Kubernetes, nil, func(f *fixture) {
		f.ready("a")
		f.setPod("a", false, false)
		f.publish()
		time.Sleep(time.Second)
		f.ready("a")
		time.Sleep(time.Minute)
		f.expect("a")
	})
}

func TestSafeModeDoesNotWaitForTheSlice(t *testing.T) {
	run(t, Safe, nil, func(f *fixture) {
		f.ready("abcd")
		f.setPod("a", true, true)
		f.setPod("b", false, false)
		f.removePod("c")
		f.expect("d")
	})
}

// EP-1
func TestUnreadyPodsAreRoutedWhenTheServiceAsks(t *testing.T) {
	run(t, Safe, func(s *corev1.ServiceSpec) { s.PublishNotReadyAddresses = true }, func(f *fixture) {
		f.setPod("a", false, false)
		f.setPod("b", false, true)
		f.publish()
		f.expect("a")
	})
}

func TestTheLastPodKeepsItsRouteUntilItIsDrained(t *testing.T) {
	run(t, Safe, nil, func(f *fixture) {
		f.ready("ab")
		f.Withdraw("a")
		f.expect("b")
		f.expectDrain("a", 0)
		f.Withdraw("b")
		f.expect("b")
		f.expectDrain("b", 0)
		f.expect("")
		f.Restore("a")
		f.expect("a")
	})
}

func TestDrainWaitsForAReadySuccessorToBeListed(t *testing.T) {
	run(t, Safe, nil, func(f *fixture) {
		f.ready("a")
		f.setPod("b", true, false)
		f.setPod("a", true, true)
		time.AfterFunc(time.Second, func() {
			if !f.Port(web, "").Open() {
				f.t.Error("the Service had no route")
			}
			f.publish()
		})
		f.expectDrain("a", time.Second)
		f.expect("b")
	})
}

func TestWhatHoldsADrain(t *testing.T) {
	after := func(seconds int, fn func()) { time.AfterFunc(time.Duration(seconds)*time.Second, fn) }
	for name, tt := range map[string]struct {
		act  func(*fixture, *Flow)
		want time.Duration
	}{
		"a request, to its end":    {func(_ *fixture, flow *Flow) { after(3, flow.End) }, 3 * time.Second},
		"a reply that never comes": {func(*fixture, *Flow) {}, 15 * time.Second},
		"a slow reader, then quiet": {func(_ *fixture, flow *Flow) {
			flow.Delivering()
			after(4, func() { flow.Delivered(time.Second) })
		}, 5 * time.Second},
		"a request that overtakes the last reply": {func(_ *fixture, flow *Flow) {
			flow.Delivering()
			flow.AwaitReply()
			flow.Delivered(time.Second)
		}, 15 * time.Second},
		"an idle connection": {
			func(_ *fixture, flow *Flow) { flow.HoldFor(time.Second); time.Sleep(time.Second) }, 0,
		},
		"silence, with nowhere to move":  {func(_ *fixture, flow *Flow) { flow.Silent() }, unusedConnectionHold},
		"silence, with a pod to move to": {func(f *fixture, flow *Flow) { flow.Silent(); f.ready("b") }, 0},
		"a request to a pod deleted by force": {
			func(f *fixture, flow *Flow) { f.removePod("a"); f.publish(); after(3, flow.End) }, 3 * time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, Safe, nil, func(f *fixture) {
				f.ready("a")
				tt.act(f, f.begin())
				f.expectDrain("a", tt.want)
			})
		})
	}
}

func TestSessionAffinity(t *testing.T) {
	run(t, Safe, func(s *corev1.ServiceSpec) {
		s.SessionAffinity = corev1.ServiceAffinityClientIP
		s.SessionAffinityConfig = &corev1.SessionAffinityConfig{
			ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(int32(10))},
		}
	}, func(f *fixture) {
		f.ready("abc")
		first := f.begin().Backend
		for range 3 {
			time.Sleep(9 * time.Second)
			if f.publish(); f.begin().Backend != first {
				f.t.Fatal("a client moved within the timeout")
			}
		}
		time.Sleep(10 * time.Second)
		second := f.begin().Backend
		if second == first {
			f.t.Error("a client stayed after the timeout")
		}
		if f.Withdraw(second.pod.ref.UID); f.begin().Backend == second {
			f.t.Error("a client stayed with a pod that lost its route")
		}
	})
}

func TestNothingIsKeptOfWhatIsGone(t *testing.T) {
	for _, mode := range []Mode{Safe, Kubernetes} {
		run(t, mode, nil, func(f *fixture) {
			f.ready("ab")
			flow := f.begin()
			f.removePod("a")
			f.removePod("b")
			f.SetSlice(f.slice, nil)
			f.SetService(f.service, nil)
			flow.End()
			synctest.Wait()
			if len(f.pods)+len(f.services) > 0 {
				f.t.Errorf("%s mode keeps %d pods and %d Services", mode, len(f.pods), len(f.services))
			}
		})
	}
}
