package lag

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

func at(seconds int) time.Time { return time.Unix(int64(seconds), 0) }

// pod is created a second before it is ready, and is not deleted if that time is 0.
func pod(name string, ready, deleted int) timeline.Pod {
	p := timeline.Pod{PodRef: timeline.PodRef{Name: name, UID: types.UID(at(ready).String())}}
	p.Records = []timeline.Record{
		{Time: at(ready - 1), Kind: timeline.PodCreated}, {Time: at(ready), Kind: timeline.PodReady},
	}
	if deleted > 0 {
		p.Records = append(p.Records, timeline.Record{Time: at(deleted), Kind: timeline.PodDeleted})
	}
	return p
}

func TestMeasure(t *testing.T) {
	const s = time.Second
	rolled := []timeline.Pod{pod("old", 2, 20), pod("new", 15, 0)}
	reached := map[string]load.Span{"old": {First: 5 * s, Last: 23 * s}, "new": {First: 17 * s, Last: 30 * s}}
	lost := func(cause diagnose.ID, reused bool) []diagnose.Loss {
		return []diagnose.Loss{{Loss: load.Loss{Sent: at(24), Ended: at(24), Reused: reused}, Cause: cause}}
	}
	refused := lost(diagnose.StoppedWhileRouted, false)
	for name, c := range map[string]struct {
		pods    []timeline.Pod
		reached map[string]load.Span
		losses  []diagnose.Loss
		want    Bounds
	}{
		"answers that name their pods": {pods: rolled, reached: reached, want: Bounds{3 * s, 2 * s}},
		"nothing but good answers":     {pods: rolled},
		"a refusal":                    {rolled, nil, refused, Bounds{DropAtLeast: 4 * s}},
		"a kept connection":            {pods: rolled, losses: lost(diagnose.StoppedWhileRouted, true)},
		"a loss of another cause":      {pods: rolled, losses: lost(diagnose.Unexplained, false)},
		"a refusal that a later deletion explains": {
			append(rolled[:2:2], pod("other", 3, 23)), nil, refused, Bounds{DropAtLeast: s},
		},
		"a fallback to the deleted pod": {pods: []timeline.Pod{pod("old", 2, 20), pod("new", 22, 0)}, reached: reached},
		"two pods of one name":          {pods: []timeline.Pod{pod("old", 2, 20), pod("old", 15, 0)}, reached: reached},
	} {
		got := Measure(at(10), c.pods, load.Tally{Start: at(0), Reached: c.reached}, c.losses)
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
