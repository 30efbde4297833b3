package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/throwaway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
)

// retryPause is how long after the kernel has refused a filter it is asked again.
const retryPause = 5 * time.Second

// Kernel is the bridge between the pods. See podnet.Network.
type Kernel interface {
	SetFilter(*podnet.Filter) error
	CutOff([]netip.Addr) error
}

// Enforcer keeps the proxy's Rules and the kernel's filter up with the objects. It is safe for concurrent use.
type Enforcer struct {
	// Throwaway honours throwaway.BeyondPoliciesLabel. Set it before the first Sync.
	Throwaway bool

	kernel Kernel
	report func([]*networkingv1.NetworkPolicy, error)
	rules  atomic.Pointer[Rules]
	wake   chan struct{}

	mu      sync.Mutex
	objects objects
	stale   bool

	// syncing is held while the kernel is at work, and guards what follows.
	syncing   sync.Mutex
	installed *podnet.Filter
	// inForce says that the kernel has installed, and that no pod is cut off.
	inForce bool
	failure error
}

// NewEnforcer returns an Enforcer that knows no object. Feed it all that exist, and then call Sync.
// report is told when the kernel cannot enforce the policies.
func NewEnforcer(kernel Kernel, report func([]*networkingv1.NetworkPolicy, error)) *Enforcer {
	return &Enforcer{
		kernel: kernel, report: report, wake: make(chan struct{}, 1), stale: true,
		objects: objects{
			policies:   map[types.UID]*networkingv1.NetworkPolicy{},
			namespaces: map[types.UID]*corev1.Namespace{},
			pods:       map[types.UID]*corev1.Pod{},
			services:   map[types.UID]*corev1.Service{},
			slices:     map[types.UID]*discoveryv1.EndpointSlice{},
			admitted:   map[types.UID]netip.Addr{},
		},
	}
}

// Rules returns the rules in force, or nil if there is no policy.
func (e *Enforcer) Rules() *Rules { return e.rules.Load() }

// change edits the objects. matters says whether that can change the rules.
func (e *Enforcer) change(matters bool, edit func(*objects)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	hadPolicies := len(e.objects.policies) > 0
	edit(&e.objects)
	inUse := hadPolicies || len(e.objects.policies) > 0
	if !matters || !inUse {
		return
	}
	e.stale = true
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// SetAddress takes in the address that the node has given a pod.
func (e *Enforcer) SetAddress(uid types.UID, addr netip.Addr) {
	e.change(true, func(o *objects) {
		maps.DeleteFunc(o.admitted, func(_ types.UID, taken netip.Addr) bool { return taken == addr })
		if o.pods[uid] != nil {
			o.admitted[uid] = addr
		}
	})
}

// Admit returns once the policies hold for a pod at its new address, which is closed until then.
// It fails if a policy selects the pod and the kernel cannot enforce it.
func (e *Enforcer) Admit(pod *corev1.Pod, addr netip.Addr) error {
	if pod.Spec.HostNetwork {
		return nil
	}
	e.SetAddress(pod.UID, addr)
	err := e.Sync()
	rules := e.Rules()
	if err == nil || rules == nil {
		return nil
	}
	if m := rules.pods[addr]; m != nil && !m.ingress.isolated && !m.egress.isolated {
		return nil
	}
	return err
}

// Run puts each change into force until ctx ends. The kernel then keeps the last filter.
func (e *Enforcer) Run(ctx context.Context) {
	for {
		var retry <-chan time.Time
		if e.Sync() != nil {
			retry = time.After(retryPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-e.wake:
		case <-retry:
			e.mu.Lock()
			e.stale = true
			e.mu.Unlock()
		}
	}
}

// Sync returns once every change so far is in force. If the kernel cannot enforce the policies,
// it cuts the pods that they select off from the network, and says why.
func (e *Enforcer) Sync() error {
	e.syncing.Lock()
	defer e.syncing.Unlock()
	current := e.takeChanged()
	if current == nil {
		return e.failure
	}
	var rules *Rules
	var filter *podnet.Filter
	if len(current.policies) > 0 {
		cluster := current.cluster()
		rules = Compile(cluster, e.exemptIn(cluster)...)
		filter = rules.filter(current.frontends())
	}
	e.rules.Store(rules)
	if e.inForce && reflect.DeepEqual(filter, e.installed) {
		return nil
	}
	failedBefore := e.failure != nil
	e.failure = e.install(filter)
	if e.failure != nil && !failedBefore {
		e.report(inOrder(current.policies), e.failure)
	}
	return e.failure
}

func (e *Enforcer) exemptIn(cluster Cluster) (exempt []netip.Addr) {
	for addr, pod := range cluster.Pods {
		if e.Throwaway && pod.Labels[throwaway.BeyondPoliciesLabel] == "true" {
			exempt = append(exempt, addr)
		}
	}
	return exempt
}

// takeChanged returns a copy of the objects, or nil if nothing has changed since the last.
func (e *Enforcer) takeChanged() *objects {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.stale {
		return nil
	}
	e.stale = false
	return e.objects.clone()
}

func (e *Enforcer) install(filter *podnet.Filter) error {
	err := e.kernel.SetFilter(filter)
	if err != nil {
		e.inForce = false
		var selected []netip.Addr
		if filter != nil {
			selected = slices.Concat(filter.Ingress.Isolated, filter.Egress.Isolated)
		}
		return fmt.Errorf("the kernel cannot enforce NetworkPolicies, so the pods that they select are cut off "+
			"from the network; run `sudo modprobe nf_tables` on a kernel with CONFIG_NF_TABLES_BRIDGE, "+
			"or delete the policies: %w", errors.Join(err, e.kernel.CutOff(selected)))
	}
	e.installed = filter
	if !e.inForce {
		err = e.kernel.CutOff(nil)
	}
	e.inForce = err == nil
	return err
}
