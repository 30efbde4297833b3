package proxy

import (
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

func TestADelayHoldsAnswersUntilItIsLifted(t *testing.T) {
	for _, front := range []func(*fixture) string{(*fixture).tcpFront, (*fixture).httpFront} {
		f := newFixture(t, route.Kubernetes)
		pod := f.httpPod(named("one"))
		client := f.httpClient(front(f))
		prompt := client.do("GET", "")

		// The connection is older than the fault, as one in a pool would be.
		const held = 200 * time.Millisecond
		f.table.DelayAnswers(pod, time.Hour)
		began := time.Now()
		time.AfterFunc(held, func() { f.table.DelayAnswers(pod, 0) })
		if late := client.do("GET", ""); late != prompt || time.Since(began) < held {
			t.Errorf("got %q after %s, want %q after %s at least", late, time.Since(began), prompt, held)
		}
	}
}
