package dashboard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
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
	mostInSummary   = 6
)

// view is the part of the page that is refreshed.
type view struct {
	// Moment is the id of a paused page's moment, and Clock is the time of any.
	Moment, Clock string
	Filter        string
	Summary       summary
	Cards         []*card
	Omitted       int
	Notes         []string
}

// summary covers every card, whatever the filter leaves.
type summary struct {
	Health                    health
	Failing, ToWatch, Healthy int
	// Worst are the first cards that are not healthy, and More counts the others.
	Worst []*card
	More  int
}

// cards returns all that there is to show, worst first.
func (m *moment) cards() []*card {
	byRef := m.workloads()
	for _, history := range m.pods {
		addPod(byRef, &history) // a copy, since drawing replaces its records
	}
	cards := slices.Collect(maps.Values(byRef))
	for _, c := range cards {
		c.judgePods(m.at)
	}
	cards = append(cards, m.attachChips(cards)...)
	slices.SortFunc(cards, worstFirst)
	return cards
}

func summarise(cards []*card) summary {
	counts := map[health]int{}
	for _, c := range cards {
		counts[c.Health]++
	}
	unwell := counts[bad] + counts[busy]
	s := summary{Failing: counts[bad], ToWatch: counts[busy], Healthy: counts[good]}
	s.Worst, s.More = slices.Clone(cards[:min(unwell, mostInSummary)]), max(unwell-mostInSummary, 0)
	if unwell > 0 {
		s.Health = cards[0].Health
	}
	return s
}

func (d *Dashboard) view(ctx context.Context, m *moment, words string, window time.Duration) (*view, error) {
	from, chosen := m.at.Add(-window), parseFilter(words)
	within := *m
	within.pods = slices.DeleteFunc(slices.Clone(m.pods), func(history follow.PodHistory) bool {
		return history.Gone && history.GoneAt.Before(from)
	})
	cards := within.cards()
	v := &view{Moment: m.id, Clock: clock(m.at), Filter: strings.Join(chosen, " "), Notes: m.allNotes()}
	v.Summary = summarise(cards)
	v.Cards = slices.DeleteFunc(cards, func(c *card) bool { return !chosen.keeps(c) })
	v.trim(m.at)

	var group errgroup.Group
	group.SetLimit(4)
	for _, c := range v.Cards {
		group.Go(func() error { return d.draw(ctx, c, from, m.at) })
	}
	return v, group.Wait()
}

func (m *moment) allNotes() []string {
	notes := slices.Clone(m.notes)
	forbidden := slices.DeleteFunc(slices.Clone(m.forbidden), func(name string) bool {
		return name == certificateStatuses
	})
	if len(forbidden) > 0 {
		notes = append(notes, "You may not list "+strings.Join(forbidden, ", ")+", so they are left out.")
	}
	if !m.onEvenkeel {
		notes = append(notes, "This cluster keeps no timelines, so the lanes are inferred from its objects and events.")
	}
	return notes
}

// trim drops the last cards and the healthiest pods until the view is within its limits. The order stays.
func (v *view) trim(now time.Time) {
	v.Omitted = max(len(v.Cards)-mostCards, 0)
	v.Cards = v.Cards[:len(v.Cards)-v.Omitted]
	room := mostLanes
	for _, c := range v.Cards {
		ranked := slices.Clone(c.histories)
		slices.SortStableFunc(ranked, func(a, b *follow.PodHistory) int {
			return cmp.Compare(concern(a, now), concern(b, now))
		})
		shown := ranked[:min(len(ranked), mostLanesInCard, room)]
		c.histories = slices.DeleteFunc(c.histories, func(history *follow.PodHistory) bool {
			return !slices.Contains(shown, history)
		})
		c.MorePods, room = len(ranked)-len(shown), room-len(shown)
	}
}

// readRecords gives a history the records that are fit to show, up to a time.
func (d *Dashboard) readRecords(ctx context.Context, history *follow.PodHistory, until time.Time) error {
	// Whoever may not read timelines still has the inferred records.
	if err := d.pods.ReadRecords(ctx, history); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	records := slices.DeleteFunc(slices.Clone(history.Records), func(r timeline.Record) bool {
		return r.Time.After(until)
	})
	for i := range records { // a pod's own words may hold a Secret, and only why masks them
		records[i].Message = why.SummarizeProbe(records[i].Message)
	}
	if isUnschedulable(history.Object) {
		scheduled := kube.PodCondition(history.Object, corev1.PodScheduled)
		records = append(records, timeline.Record{
			Time: scheduled.LastTransitionTime.Time, Kind: timeline.ContainerWaiting, Reason: scheduled.Reason,
		})
		slices.SortStableFunc(records, func(a, b timeline.Record) int { return a.Time.Compare(b.Time) })
	}
	history.Records = records
	return nil
}

func (d *Dashboard) draw(ctx context.Context, c *card, from, to time.Time) (err error) {
	if len(c.histories) == 0 {
		return nil
	}
	drawing := lanes.Drawing{
		Title:   "Pods of " + cmp.Or(c.Name, c.Namespace),
		From:    from,
		To:      to,
		Axis:    "time of day, latest at the right",
		Remarks: map[types.UID]lanes.Remark{},
		Buttons: true,
	}
	for _, history := range c.histories {
		if err := d.readRecords(ctx, history, to); err != nil {
			return err
		}
		onlyEvents := history.Recalled && len(history.Records) > 0 && history.Records[0].Inferred
		drawing.Pods = append(drawing.Pods, history.Pod)
		remark := lanes.Remark{Note: note(history), Class: ailmentOf(history, to).health.Class()}
		if onlyEvents {
			remark.Note, remark.StatesUnknown = "gone; only its events are left", true
		}
		drawing.Remarks[history.UID] = remark
	}
	c.countProbeKills(to)
	c.Lanes, err = lanes.Draw(drawing)
	return err
}

// countProbeKills adds what only the records tell of restarts. It leaves the card's health, and so its place, alone.
func (c *card) countProbeKills(now time.Time) {
	kills := map[string]int{}
	for _, history := range c.histories {
		for _, r := range history.Records {
			if r.Kind == timeline.ContainerStopping && !history.Gone && now.Sub(r.Time) < restartIsNews {
				kills[r.Reason]++
			}
		}
	}
	for _, probe := range []string{timeline.StopLiveness, timeline.StopStartup} {
		if kills[probe] > 0 {
			// Not every pod is drawn, and Kubernetes merges like events.
			c.say(c.Health, "The %s probe has killed a container at least %s in the last 10 minutes.",
				probe, text.Count(kills[probe], "time"))
		}
	}
}
