package policy

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/throwaway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// countingKernel counts the filters that it is given.
type countingKernel struct{ filters int }

func (k *countingKernel) SetFilter(*podnet.Filter) error { k.filters++; return nil }
func (k *countingKernel) CutOff([]netip.Addr) error      { return nil }

var (
	first  = netip.MustParseAddr("10.244.0.2")
	second = netip.MustParseAddr("10.244.0.3")
)

func addPod(e *Enforcer, name string, addr netip.Addr, labels map[string]string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", UID: types.UID(name), Labels: labels}}
	pod.Status.PodIP = addr.String()
	e.SetPod(nil, pod)
	return pod
}

func reaches(t *testing.T, e *Enforcer, from, to netip.Addr) bool {
	t.Helper()
	testkit.Must(t, e.Sync())
	return e.Rules().Allows(Client{Addr: from}, corev1.ProtocolTCP, netip.AddrPortFrom(to, 80))
}

func TestOnlyAThrowawayClusterExemptsAPod(t *testing.T) {
	for _, isThrowaway := range []bool{false, true} {
		e := NewEnforcer(&countingKernel{}, nil)
		e.Throwaway = isThrowaway
		e.SetPolicy(nil, parsePolicy(t, "closed", `{policyTypes: [Ingress, Egress]}`))
		addPod(e, "app", first, nil)
		addPod(e, "stand-in", second, map[string]string{throwaway.BeyondPoliciesLabel: "true"})
		if reaches(t, e, first, second) != isThrowaway || reaches(t, e, second, first) != isThrowaway {
			t.Errorf("the label's effect is wrong where Throwaway is %t", isThrowaway)
		}
	}
}

func TestAddressInAStaleStatusLendsNoRights(t *testing.T) {
	e := NewEnforcer(&countingKernel{}, nil)
	e.SetPolicy(nil, parsePolicy(t, "in",
		`{policyTypes: [Ingress], ingress: [{from: [{podSelector: {matchLabels: {app: app}}}]}]}`))
	addPod(e, "db", second, nil)
	addPod(e, "app", first, map[string]string{"app": "app"})
	if !reaches(t, e, first, second) {
		t.Fatal("the application is kept out")
	}
	other := addPod(e, "other", first, nil)
	if reaches(t, e, first, second) {
		t.Error("an address that two pods claim gets in")
	}
	testkit.Must(t, e.Admit(other, first))
	if reaches(t, e, first, second) {
		t.Error("a pod gets in with the address that the application had before a reboot")
	}
}

func TestUnchangedFilterIsNotInstalledAgain(t *testing.T) {
	kernel := &countingKernel{}
	e := NewEnforcer(kernel, nil)
	e.SetPolicy(nil, parsePolicy(t, "closed", `{policyTypes: [Ingress]}`))
	pod := addPod(e, "app", first, nil)
	testkit.Must(t, e.Sync())
	relabelled := pod.DeepCopy()
	relabelled.Labels = map[string]string{"checked": "yes"}
	e.SetPod(pod, relabelled)
	testkit.Must(t, e.Sync())
	if kernel.filters != 1 {
		t.Errorf("the kernel got %d filters", kernel.filters)
	}
}
