package idle

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// watchServer watches one pod. It counts as deleted once the handler has set the flag that it is given.
func watchServer(t *testing.T, timeout time.Duration, handle func(http.ResponseWriter, *atomic.Bool)) *Watcher {
	var deleted atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		handle(w, &deleted)
	}))
	server.Config.IdleTimeout = timeout
	server.Start()
	t.Cleanup(server.Close)
	pods := func() []*corev1.Pod {
		pod := &corev1.Pod{}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if deleted.Load() {
			pod.DeletionTimestamp = &metav1.Time{}
		}
		return []*corev1.Pod{pod}
	}
	plan := load.Plan{Protocol: load.HTTP1, Address: server.Listener.Addr().String(), Timeout: 10 * time.Second}
	w := Watch(t.Context(), Result{}, pods, func(ctx context.Context, _ *corev1.Pod) (*load.IdleConn, error) {
		return load.OpenIdle(ctx, plan, new(net.Dialer).DialContext)
	})
	t.Cleanup(w.Close)
	return w
}

func silently(http.ResponseWriter, *atomic.Bool) {}

func answerWith(name, value string) func(http.ResponseWriter, *atomic.Bool) {
	return func(w http.ResponseWriter, _ *atomic.Bool) { w.Header().Set(name, value) }
}

func TestACloseIsMeasured(t *testing.T) {
	t.Parallel()
	got := watchServer(t, time.Second, silently).Await(t.Context(), time.Minute)
	if got.Timeout < time.Second || got.Advertised || got.Unseen(time.Minute) {
		t.Errorf("got %+v, want a measured timeout of a second", got)
	}
}

func TestAKeepAliveHeaderIsTrusted(t *testing.T) {
	t.Parallel()
	got := watchServer(t, 0, answerWith("Keep-Alive", "max=100, timeout=60")).Await(t.Context(), time.Minute)
	if got.Timeout != time.Minute || !got.Advertised {
		t.Errorf("got %+v", got)
	}
}

func TestAServerThatKeepsNoConnectionsHasNoRace(t *testing.T) {
	t.Parallel()
	got := watchServer(t, 0, answerWith("Connection", "close")).Await(t.Context(), time.Minute)
	if !got.KeepsNone || got.Timeout != 0 || got.Unseen(time.Minute) {
		t.Errorf("got %+v", got)
	}
}

func TestWhatWasNotWatchedStaysUnseen(t *testing.T) {
	t.Parallel()
	const watched = 200 * time.Millisecond
	got := watchServer(t, 0, silently).Await(t.Context(), watched)
	if got.Unseen(watched) || !got.Unseen(time.Minute) {
		t.Errorf("got %+v, want it to speak only of the time that was watched", got)
	}
}

func TestTheCloseOfAStoppingPodIsNoTimeout(t *testing.T) {
	t.Parallel()
	w := watchServer(t, time.Millisecond, func(_ http.ResponseWriter, deleted *atomic.Bool) { deleted.Store(true) })
	if got := w.Await(t.Context(), time.Millisecond); got.Timeout != 0 || got.Header == nil {
		t.Errorf("got %+v, want an answer and no timeout", got)
	}
}
