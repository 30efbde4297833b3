package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// moment is what the cluster held at one time. Nothing changes it.
type moment struct {
	// id is set if it is held for a paused page.
	id         string
	at         time.Time
	onEvenkeel bool
	namespace  string        // empty means all
	objects    []kube.Object // by namespace and name; no pods
	pods       []follow.PodHistory
	forbidden  []string // resources
	notes      []string
	why        *why.Cluster
}

// now takes a moment, with the pods that have existed within a window.
func (d *Dashboard) now(ctx context.Context, window time.Duration) (*moment, error) {
	c, err := d.live(ctx)
	if err != nil {
		return nil, err
	}
	gateways, err := c.gatewayAPI(ctx)
	m := &moment{
		at: time.Now(), onEvenkeel: d.pods.Recorded(), namespace: d.options.Namespace, why: c.why,
		objects: slices.Clone(gateways.Objects), forbidden: slices.Concat(c.forbidden, d.pods.Forbidden()),
	}
	if err != nil {
		m.notes = append(m.notes, "Gateways and routes are left out: "+err.Error()+".")
	}
	// RBAC refuses a kind whether or not the cluster has it, so this cannot say that anything is missed.
	if len(gateways.Forbidden) > 0 {
		m.notes = append(m.notes, "If this cluster has the Gateway API, the objects that you may not read are left "+
			"out ("+strings.Join(gateways.Forbidden, ", ")+").")
	}
	for _, list := range c.lists {
		m.objects = append(m.objects, list()...)
	}
	slices.SortFunc(m.objects, func(a, b kube.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	slices.Sort(m.forbidden)
	m.forbidden = slices.Compact(m.forbidden)
	m.pods = d.pods.Inferred(m.at.Add(-window))
	return m, c.cause()
}

const mostHeld = 8

// hold returns the moment at which a page was paused. For an unknown id it holds the present one.
func (d *Dashboard) hold(ctx context.Context, id string) (*moment, error) {
	d.mu.Lock()
	held := d.held
	d.mu.Unlock()
	if i := slices.IndexFunc(held, func(m *moment) bool { return m.id == id }); i >= 0 {
		return held[i], nil
	}
	m, err := d.now(ctx, longestWindow)
	if err != nil {
		return nil, err
	}
	m.id = rand.Text()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.held = slices.Concat(d.held[max(0, len(d.held)-mostHeld+1):], []*moment{m})
	return m, nil
}

func all[T kube.Object](m *moment) (found []T) {
	for _, object := range m.objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func (m *moment) mayNotList(resource string) bool { return slices.Contains(m.forbidden, resource) }

// lastEvent returns the latest event about an object that has the reason, or nil.
func (m *moment) lastEvent(about kube.Object, reason string) (last *corev1.Event) {
	for _, object := range m.objects {
		event, ok := object.(*corev1.Event)
		if !ok || event.InvolvedObject.UID != about.GetUID() || event.Reason != reason {
			continue
		}
		if last == nil || !event.LastTimestamp.Before(&last.LastTimestamp) {
			last = event
		}
	}
	return last
}

// clock writes a time of day, which unlike an age does not change under a reader's selection.
func clock(t time.Time) string { return t.Local().Format(time.TimeOnly) }
