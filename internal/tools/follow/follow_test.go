package follow

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// clientOf returns a client of a server that answers each request with the JSON that answer gives.
func clientOf(t *testing.T, answer func(*http.Request) string) kubernetes.Interface {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, answer(r))
	}))
	t.Cleanup(server.Close)
	client, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL})
	testkit.Must(t, err)
	return client
}

func TestAListAfterABrokenWatchReportsWhatChanged(t *testing.T) {
	const list = `{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "%[1]d"}, "items": [
		{"metadata": {"name": "a", "uid": "same", "resourceVersion": "1"}},
		{"metadata": {"name": "b", "uid": "b%[1]d", "resourceVersion": "%[1]d"}}]}`
	var broken atomic.Bool
	client := clientOf(t, func(r *http.Request) string {
		switch {
		case r.URL.Query().Has("watch"):
			broken.Store(true)
			return `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`
		case broken.Load():
			return fmt.Sprintf(list, 2)
		}
		return fmt.Sprintf(list, 1)
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var running sync.WaitGroup
	var got []string
	_, err := Watch(ctx, &running, Source{API: client.CoreV1().RESTClient(), Resource: "pods"},
		&corev1.Pod{}, func(pod *corev1.Pod, seen Observed) {
			if !seen.Old {
				got = append(got, fmt.Sprint(pod.UID, " gone=", seen.Gone))
			}
			if pod.UID == "b2" {
				stop()
			}
		})
	if err != nil && ctx.Err() == nil {
		t.Fatal(err)
	}
	running.Wait()
	if want := []string{"b1 gone=true", "b2 gone=false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRecordsThatComeAfterAPodIsGoneAreRead(t *testing.T) {
	var reads atomic.Int64
	client := clientOf(t, func(r *http.Request) string {
		switch r.URL.Path {
		case "/api/v1":
			return `{"apiVersion": "v1", "kind": "APIResourceList", "resources": [{"name": "pods/timeline"}]}`
		case "/api/v1/pods":
			if r.URL.Query().Has("watch") {
				<-r.Context().Done()
			}
			return `{"apiVersion": "v1", "kind": "PodList"}`
		}
		return fmt.Sprintf(`{"namespace": "default", "name": "web", "uid": "web", "connections": %d}`, reads.Add(1))
	})
	f, err := Follow(t.Context(), client, "", labels.Everything())
	testkit.Must(t, err)
	f.Close()
	f.inference.SawPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}},
		Observed{Time: time.Now(), Gone: true})
	// The first read is too early to be the last. The second is kept for good.
	for i, tt := range []struct {
		goneFor time.Duration
		read    int64
	}{{-time.Hour, 1}, {2 * lateRecords, 2}, {3 * lateRecords, 2}} {
		f.inference.pods["web"].goneAt = time.Now().Add(-tt.goneFor)
		if histories, err := f.Histories(t.Context(), time.Time{}); err != nil || histories[0].Connections != tt.read {
			t.Errorf("step %d: got %+v, %v; want the answer to read %d", i, histories, err, tt.read)
		}
	}
}

func TestAGonePodIsReadUntilItsRouteIsRemoved(t *testing.T) {
	var records atomic.Value
	records.Store(`{"time": "2026-01-01T00:00:00Z", "kind": "route-added"}`)
	client := clientOf(t, func(*http.Request) string {
		return fmt.Sprintf(`{"uid": "web", "namespace": "default", "name": "web", "records": [%s]}`, records.Load())
	})
	f := &Follower{client: client, recorded: true, inference: NewInference(), kept: map[types.UID]keptRecords{}}
	f.inference.SawPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}},
		Observed{Time: time.Now().Add(-90 * time.Second), Gone: true})
	for _, want := range []int{1, 2, 2} {
		histories, err := f.Histories(t.Context(), time.Time{})
		if err != nil || len(histories[0].Records) != want {
			t.Fatalf("got %+v, %v; want %d records", histories, err, want)
		}
		records.Store(fmt.Sprint(records.Load(), `, {"time": "2026-01-01T00:01:30Z", "kind": "route-removed"}`))
	}
}
