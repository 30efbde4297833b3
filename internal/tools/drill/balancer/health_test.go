package balancer

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func TestANewPodIsAdmittedOnlyOnceItPassesTheCheck(t *testing.T) {
	path := plainPath()
	path.HealthCheck = trafficpath.HealthCheck{Path: "/check", Interval: time.Minute, Failures: 2, Passes: 1}
	inWorld(t, path, func(w *world) {
		var mended atomic.Bool
		w.serve("a", func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/check" && !mended.Load() {
				rw.WriteHeader(http.StatusNotFound)
			}
		})
		a := backend("a")
		w.offer(a)
		synctest.Wait()
		w.expect(http.MethodGet, "/", reply{status: statuses.NoPod})
		if got := w.Rejections(a.UID); w.Admits(a.UID) || len(got) != 1 || got[0].Status != http.StatusNotFound {
			w.t.Fatalf("admitted: %t, with rejections %v", w.Admits(a.UID), got)
		}
		mended.Store(true)
		time.Sleep(time.Second)
		w.expect(http.MethodGet, "/", reply{http.StatusOK, "a"})
		if got := w.Rejections(a.UID); !w.Admits(a.UID) || got[0].To.IsZero() {
			w.t.Errorf("admitted: %t, with rejections %v", w.Admits(a.UID), got)
		}
	})
}

func TestASlowDialerIsToldFromAPodThatHasGone(t *testing.T) {
	for _, gone := range []bool{false, true} {
		inWorld(t, plainPath(), func(w *world) {
			w.dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			a := backend("a")
			a.Silent = gone
			w.offer(a)
			w.expect(http.MethodGet, "/", reply{status: statuses.Silent})
			if overdue := w.Deliveries()[1].Overdue; overdue == gone {
				w.t.Errorf("gone: %t, overdue: %t", gone, overdue)
			}
		})
	}
}
