package carrier

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
)

// The functions in this file need the carrier's lock.

// serversBridge stands for the kernel's filter, which the server keeps.
type serversBridge struct{}

func (serversBridge) SetFilter(*podnet.Filter) error { return nil }

func (serversBridge) CutOff([]netip.Addr) error { return nil }

// apply puts changes into force. Policies and the front door's rules each change in one step, at the end.
func (c *Carrier) apply(changes []*feed.Change) {
	for _, change := range changes {
		switch change.Kind {
		case feed.Listeners:
			c.setListener(change.Key, change.Listener)
		case feed.PodStates:
			c.table.SetPodState(types.UID(change.Name), change.State.PodState)
		default:
			c.setObject(change.Key, change.Object)
		}
	}
	for _, change := range changes {
		if change.State != nil && change.State.Address.IsValid() {
			c.policies.SetAddress(types.UID(change.Name), change.State.Address)
		}
	}
	_ = c.policies.Sync() // only a kernel can fail it
	c.settle()
	if !c.serving && !c.isRetired() {
		c.serveOutside()
	}
	c.serving = true
}

// settle brings the front door and the listeners up to the objects.
func (c *Carrier) settle() {
	if c.frontDoorStale {
		c.compileFrontDoor()
		c.frontDoorStale = false
	}
	changed := map[types.NamespacedName]bool{}
	c.changedServices.Range(func(service, _ any) bool {
		c.changedServices.Delete(service)
		changed[service.(types.NamespacedName)] = true
		return true
	})
	if c.isRetired() {
		return
	}
	for _, l := range c.listeners {
		if l.stale || changed[l.spec.Owner] {
			c.serveListener(l)
		}
	}
}

// differences turns a snapshot into the changes that lead to it.
func (c *Carrier) differences(snapshot []*feed.Change) []*feed.Change {
	present := map[feed.Key]bool{}
	var changes []*feed.Change
	for _, change := range snapshot {
		present[change.Key] = true
		if !isSameVersion(c.objects[change.Kind][change.Key], change.Object) {
			changes = append(changes, change)
		}
	}
	for _, pod := range c.objects[feed.Pods] {
		key := feed.Key{Kind: feed.PodStates, Name: string(pod.GetUID())}
		if !present[key] && present[feed.KeyOf(feed.Pods, pod)] {
			changes = append(changes, &feed.Change{Key: key, State: &feed.PodState{}})
		}
	}
	held := slices.Collect(maps.Keys(c.listeners))
	for _, objects := range c.objects {
		held = slices.AppendSeq(held, maps.Keys(objects))
	}
	for _, key := range held {
		if !present[key] {
			changes = append(changes, &feed.Change{Key: key})
		}
	}
	return changes
}

func isSameVersion(a, b kube.Object) bool {
	return a != nil && b != nil && a.GetUID() == b.GetUID() && a.GetResourceVersion() == b.GetResourceVersion()
}

func (c *Carrier) setObject(key feed.Key, current kube.Object) {
	old := c.objects[key.Kind][key]
	switch {
	case old == nil && current == nil:
		return
	case current == nil:
		delete(c.objects[key.Kind], key)
	case c.objects[key.Kind] == nil:
		c.objects[key.Kind] = map[feed.Key]kube.Object{key: current}
	default:
		c.objects[key.Kind][key] = current
	}
	switch key.Kind {
	case feed.Pods:
		tell(old, current, c.table.SetPod, c.policies.SetPod)
	case feed.EndpointSlices:
		tell(old, current, c.table.SetSlice, c.zone.SetSlice)
	case feed.NetworkPolicies:
		tell(old, current, c.policies.SetPolicy)
	case feed.Challenges:
		c.router.SetChallenges(cmp.Or(as[*corev1.ConfigMap](current), &corev1.ConfigMap{}).Data)
	case feed.Services:
		tell(old, current, c.table.SetService, c.zone.SetService)
		if current == nil {
			c.proxy.Forget(types.NamespacedName{Namespace: key.Namespace, Name: key.Name})
		}
		c.frontDoorStale = true
	case feed.Namespaces:
		tell(old, current, c.policies.SetNamespace)
		c.frontDoorStale = true
	default:
		c.frontDoorStale = true
	}
}

func (c *Carrier) setListener(key feed.Key, spec *feed.Listener) {
	l := c.listeners[key]
	switch {
	case spec == nil && l != nil:
		c.forgetPort(l)
		l.close()
		delete(c.listeners, key)
	case spec != nil && l == nil:
		c.listeners[key] = newListener(*spec)
		c.notePort(c.listeners[key])
	case spec != nil && !reflect.DeepEqual(l.spec, *spec):
		l.spec, l.stale = *spec, true
		c.notePort(l)
	}
}

func tell[T kube.Object](old, current kube.Object, handlers ...func(old, current T)) {
	for _, handle := range handlers {
		handle(as[T](old), as[T](current))
	}
}

// as turns an absent object into T's nil.
func as[T kube.Object](object kube.Object) T {
	typed, _ := object.(T)
	return typed
}

// finder returns a function that looks up objects of one kind.
func finder[T kube.Object](c *Carrier, kind feed.Kind) func(namespace, name string) (T, bool) {
	return func(namespace, name string) (T, bool) {
		object, found := c.objects[kind][feed.Key{Kind: kind, Namespace: namespace, Name: name}].(T)
		return object, found
	}
}

// list has the order of the server's lists.
func list[T metav1.Object](c *Carrier, kind feed.Kind) (objects []T) {
	for _, object := range c.objects[kind] {
		objects = append(objects, object.(T))
	}
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}
