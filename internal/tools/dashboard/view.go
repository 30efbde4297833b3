package dashboard

import (
	"cmp"
	"context"
	"html/template"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/columns"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/lanes"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// Each lane costs a request to the cluster at every refresh, so there are limits.
const (
	mostLanes       = 100
	mostLanesInCard = 20
	mostCards       = 100
)

// view is the part of the page that is refreshed.
type view struct {
	Cards []*card
	// Loose holds the Services and budgets that select no pod of any card.
	Loose    []chip
	Omitted  int
	Inferred bool
	Unread   []string
}

// ref names an object as why does.
type ref struct{ Namespace, Kind, Name string }

func (r ref) Object() string { return r.Kind + "/" + r.Name }

func (r ref) String() string { return r.Namespace + "/" + r.Object() }

// health is the CSS class that colours a card or a chip.
type health string

const (
	good health = "good"
	busy health = "busy"
	bad  health = "bad"
)

// card is a workload, or a namespace's pods that have none.
type card struct {
	ref
	Health          health
	Status          string
	Rollout         string
	Updated, Wanted int32
	Chips           []chip
	Lanes           template.HTML
	MorePods        int

	podLabels []map[string]string
	histories []*follow.PodHistory
}

func (d *Dashboard) view(ctx context.Context, filter string, window time.Duration) (*view, error) {
	// Watches go quiet when the cluster is gone, and the page must not pass off the last state as live.
	if err := d.client.CoreV1().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return nil, err
	}
	now := time.Now()
	cards := d.workloads()
	histories := d.pods.Inferred(now.Add(-window))
	for i := range histories {
		addPod(cards, &histories[i])
	}
	matches := func(name string) bool { return strings.Contains(name, strings.ToLower(strings.TrimSpace(filter))) }
	v := &view{Inferred: !d.pods.Recorded(), Unread: d.unread}
	v.Cards = slices.SortedFunc(maps.Values(cards), func(a, b *card) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	v.Loose = slices.DeleteFunc(d.attachChips(v.Cards), func(c chip) bool { return !matches(c.String()) })
	v.Cards = slices.DeleteFunc(v.Cards, func(c *card) bool {
		return !matches(c.String()) &&
			!slices.ContainsFunc(c.histories, func(s *follow.PodHistory) bool { return matches(s.Name) })
	})
	v.trim()

	var group errgroup.Group
	group.SetLimit(4)
	for _, c := range v.Cards {
		group.Go(func() error { return d.draw(ctx, c, now.Add(-window), now) })
	}
	return v, group.Wait()
}

// addPod finds a pod's workload by names alone, so that it works for a pod whose ReplicaSet is gone.
func addPod(cards map[ref]*card, history *follow.PodHistory) {
	pod, key := history.Object, ref{Namespace: history.Namespace}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		key.Kind, key.Name = strings.ToLower(owner.Kind), owner.Name
		name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		if ok && owner.Kind == "ReplicaSet" {
			key.Kind, key.Name = "deployment", name
		}
	}
	if cards[key] == nil {
		key = ref{Namespace: history.Namespace}
	}
	if cards[key] == nil {
		cards[key] = &card{ref: key, Health: good}
	}
	c := cards[key]
	c.histories = append(c.histories, history)
	if !history.Gone {
		c.podLabels = append(c.podLabels, pod.Labels)
		if key.Kind == "" && concern(history) == 0 {
			c.Health = busy
		}
	}
}

// concern ranks the pods to keep when there is no room for all: the lowest first.
func concern(history *follow.PodHistory) int {
	switch {
	case history.Gone || history.Object.Status.Phase == corev1.PodSucceeded:
		return 2
	case kube.IsReady(history.Object) && history.Object.DeletionTimestamp == nil:
		return 1
	}
	return 0
}

// trim drops the healthiest cards and pods until the view is within its limits. The order stays.
func (v *view) trim() {
	byNeed := slices.Clone(v.Cards)
	slices.SortStableFunc(byNeed, func(a, b *card) int { return cmp.Compare(a.Health, b.Health) }) // bad, busy, good
	room, kept := mostLanes, map[*card]bool{}
	for _, c := range byNeed[:min(len(byNeed), mostCards)] {
		ranked := slices.Clone(c.histories)
		slices.SortStableFunc(ranked, func(a, b *follow.PodHistory) int { return cmp.Compare(concern(a), concern(b)) })
		shown := ranked[:min(len(ranked), mostLanesInCard, room)]
		c.histories = slices.DeleteFunc(c.histories, func(s *follow.PodHistory) bool {
			return !slices.Contains(shown, s)
		})
		c.MorePods, room, kept[c] = len(ranked)-len(shown), room-len(shown), true
	}
	v.Omitted = len(v.Cards) - len(kept)
	v.Cards = slices.DeleteFunc(v.Cards, func(c *card) bool { return !kept[c] })
}

func (d *Dashboard) draw(ctx context.Context, c *card, from, to time.Time) (err error) {
	if len(c.histories) == 0 {
		return nil
	}
	drawing := lanes.Drawing{
		Title:   "Pods of " + cmp.Or(c.Name, c.Namespace),
		From:    from,
		To:      to,
		Notes:   map[types.UID]string{},
		Buttons: true,
	}
	for _, history := range c.histories {
		if err := d.pods.ReadRecords(ctx, history); err != nil {
			return err
		}
		pod := history.Pod
		pod.Records = slices.Clone(pod.Records)
		for i := range pod.Records { // a pod's own words may hold a Secret, and only why masks them
			pod.Records[i].Message = why.SummarizeProbe(pod.Records[i].Message)
		}
		drawing.Pods, drawing.Notes[pod.UID] = append(drawing.Pods, pod), note(history)
	}
	c.Lanes, err = lanes.Draw(drawing)
	return err
}

func note(history *follow.PodHistory) string {
	if history.Gone {
		return "gone"
	}
	words, restarts := columns.PodStatus(history.Object), int32(0)
	if words == string(corev1.PodRunning) {
		words = "not ready"
		if kube.IsReady(history.Object) {
			words = "ready"
		}
	}
	for _, status := range slices.Concat(history.Object.Status.InitContainerStatuses,
		history.Object.Status.ContainerStatuses) {
		restarts += status.RestartCount
	}
	if restarts > 0 {
		words += ", " + text.Count(restarts, "restart")
	}
	return words
}
