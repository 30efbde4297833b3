package dashboard

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// test/explain drives the page itself in a browser.

func TestWhatIsUnwellKeepsItsLanes(t *testing.T) {
	ready := &corev1.Pod{
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
	v := &view{}
	for i := range mostCards + 5 {
		c := &card{ref: ref{Name: fmt.Sprint(i)}, Health: good}
		for range mostLanesInCard {
			c.histories = append(c.histories, &follow.PodHistory{Object: ready})
		}
		v.Cards = append(v.Cards, c)
	}
	last, unready := v.Cards[len(v.Cards)-1], &follow.PodHistory{Object: &corev1.Pod{}}
	last.Health, last.histories = busy, append(last.histories, unready)
	v.trim()

	lanes := 0
	for _, c := range v.Cards {
		lanes += len(c.histories)
	}
	if lanes != mostLanes || v.Omitted != 5 || v.Cards[len(v.Cards)-1] != last ||
		last.MorePods != 1 || last.histories[len(last.histories)-1] != unready {
		t.Errorf("%d lanes, %d cards omitted, and the unwell card is %+v", lanes, v.Omitted, last)
	}
}

func TestProseKeepsMarkupAsText(t *testing.T) {
	if got := prose("run `<b>` \x1b<i>"); got != `run <code>&lt;b&gt;</code> \x1b&lt;i&gt;` {
		t.Errorf("got %s", got)
	}
}
