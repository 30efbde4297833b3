//go:build linux

package clients

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/evenkeel-project/evenkeel/internal/server/store"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// API-7, API-8: an informer starts from a streamed list in protobuf, and starts over when it has fallen too far behind.
func TestInformer(t *testing.T) {
	t.Parallel()
	cluster := shared.Get(t)
	namespace := cluster.Namespace(t)
	templates := cluster.Client.CoreV1().PodTemplates(namespace)
	create := func(name string) error {
		_, err := templates.Create(t.Context(), &corev1.PodTemplate{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Template: corev1.PodTemplateSpec{
				Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
			},
		}, metav1.CreateOptions{})
		return err
	}
	must(t, create("first"))

	// The first watch is cut short. The informer's attempt to resume it is held until its revision has expired.
	var requests testenv.Buffer
	resuming, expired := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(resuming) })
	config := rest.CopyConfig(cluster.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			query := r.URL.Query()
			streamed := query.Has("sendInitialEvents")
			if requests.String() == "" {
				query.Set("timeoutSeconds", "2")
				r.URL.RawQuery = query.Encode()
			} else if !streamed {
				announce()
				select {
				case <-expired:
				case <-r.Context().Done():
				}
			}
			response, err := next.RoundTrip(r)
			if err == nil {
				fmt.Fprintf(&requests, "streamed=%v %s\n", streamed, response.Header.Get("Content-Type"))
			}
			return response, err
		})
	})
	source := cache.NewListWatchFromClient(kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient(),
		"podtemplates", namespace, fields.Everything())
	informer := cache.NewSharedInformer(source, new(corev1.PodTemplate), 0)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(running.Wait)
	holds := func(count int) {
		t.Helper()
		testenv.Eventually(t, "the informer's cache", func() error {
			if got := len(informer.GetStore().ListKeys()); got != count {
				return fmt.Errorf("it holds %d objects, want %d", got, count)
			}
			return nil
		})
	}
	holds(1)

	<-resuming
	const missed = 2 * store.HistoryLength
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range missed {
		writers.Go(func() error { return create(fmt.Sprint("missed-", i)) })
	}
	must(t, writers.Wait())
	close(expired)
	holds(1 + missed)
	must(t, templates.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	holds(0)
	wantMatch(t, `^streamed=true \S+protobuf;stream=watch\nstreamed=false .*\nstreamed=true `, requests.String())
}

func TestLeaderElection(t *testing.T) {
	t.Parallel()
	cluster := shared.Get(t)
	namespace := cluster.Namespace(t)
	leaders := make(chan string, 2)
	resign := map[string]context.CancelFunc{}
	var candidates sync.WaitGroup
	t.Cleanup(candidates.Wait)
	for _, name := range []string{"a", "b"} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		resign[name] = cancel
		candidates.Go(func() {
			leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
				Lock: &resourcelock.LeaseLock{
					LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "leader"},
					Client:     cluster.Client.CoordinationV1(),
					LockConfig: resourcelock.ResourceLockConfig{Identity: name},
				},
				LeaseDuration:   time.Hour,
				RenewDeadline:   testenv.Patience,
				RetryPeriod:     100 * time.Millisecond,
				ReleaseOnCancel: true,
				Callbacks: leaderelection.LeaderCallbacks{
					OnStartedLeading: func(context.Context) { leaders <- name }, OnStoppedLeading: func() {},
				},
			})
		})
	}
	leaseOfNextLeader := func() coordinationv1.LeaseSpec {
		t.Helper()
		select {
		case leader := <-leaders:
			lease, err := cluster.Client.CoordinationV1().Leases(namespace).Get(t.Context(),
				"leader", metav1.GetOptions{})
			must(t, err)
			if *lease.Spec.HolderIdentity != leader || len(leaders) > 0 {
				t.Fatalf("%s leads, but not alone: %s holds the lease", leader, *lease.Spec.HolderIdentity)
			}
			return lease.Spec
		case <-time.After(testenv.Patience):
			t.Fatal("nobody leads")
			return coordinationv1.LeaseSpec{}
		}
	}
	first := leaseOfNextLeader()
	resign[*first.HolderIdentity]()
	if second := leaseOfNextLeader(); *second.HolderIdentity == *first.HolderIdentity || *second.LeaseTransitions != 1 {
		t.Errorf("the lease went from %v to %v", first, second)
	}
}
