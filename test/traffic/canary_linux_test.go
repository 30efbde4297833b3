package traffic

import (
	"sync"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// steadily sends 50 requests a second, each on a new connection, until stop is called.
func (w *workload) steadily(address string) (stop func() (failed int)) {
	var sending sync.WaitGroup
	var failed int
	stopped := make(chan struct{})
	sending.Go(func() {
		tick := time.NewTicker(20 * time.Millisecond)
		defer tick.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-tick.C:
			}
			if _, err := w.get(address); err != nil {
				failed++
			}
		}
	})
	return sync.OnceValue(func() int {
		close(stopped)
		sending.Wait()
		return failed
	})
}

func TestBadReleaseUndoesItself(t *testing.T) {
	for name, addressOf := range map[string]func(*workload) string{
		"through the Ingress":     func(w *workload) string { return w.ingress },
		"through a plain Service": func(w *workload) string { return w.plain },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := deploy(t, safe.Get(t), 4)
			setCommand := func(flag string) {
				w.Kubectl(t, "-n", w.namespace, "patch", "deployment/web", "-p", `{"spec": {"template": {"spec":
					{"containers": [{"name": "web", "command": ["evenkeel", "demo-server", "`+flag+`"]}]}}}}`)
			}
			setCommand("--on-term=exit") // it answers at once, so one client can keep up the rate
			w.settle()
			w.Kubectl(t, "-n", w.namespace, "annotate", "deployment/web", "evenkeel/rollback-on-failure=true")
			stop := w.steadily(addressOf(w))
			defer stop()

			setCommand("--needs-file=/missing")
			testenv.MustFail(t, w.Command("kubectl", "-n", w.namespace, "rollout", "status", "deployment/web"), 1,
				"exceeded its progress deadline")
			w.settle()
			failed := stop()
			t.Logf("the release cost %d requests", failed)
			if failed == 0 || failed >= 50 {
				t.Errorf("the release cost %d requests, want 1 to 49", failed)
			}
			testenv.MustFail(t, w.Command("why", "-n", w.namespace, "deployment/web"), 1,
				"It was rolled back", "Revision 3 failed", "(100.0%)", "the old pods failed 0 of")
		})
	}
}
