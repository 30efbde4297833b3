package restore

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const (
	beatEvery = 2 * time.Second
	// Silence is how long a heartbeat must stand still before its drill counts as dead.
	// The watcher times it, so no two clocks are compared.
	Silence = 10 * time.Second
)

func startHeartbeat(beat func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(beatEvery):
			}
			once, done := context.WithTimeout(ctx, Silence/2)
			beat(once)
			done()
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}

// HoldPod shows that a temporary pod, which need not exist yet, belongs to a drill that runs.
func HoldPod(client kubernetes.Interface, namespace, name string) (release func()) {
	return startHeartbeat(func(ctx context.Context) {
		body := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, HeartbeatLabel, newBeat())
		// A beat that fails is made up for by the next.
		_, _ = client.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, body,
			metav1.PatchOptions{FieldManager: workload.FieldManager})
	})
}
