package route

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// answerDelay is the fault of a pod that answers late.
type answerDelay struct {
	length  time.Duration
	lifted  chan struct{}
	noticed sync.Once
}

// DelayAnswers makes a pod's answers late. It releases those that an earlier call holds; zero does only that.
func (t *Table) DelayAnswers(uid types.UID, length time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.pods[uid]; p != nil {
		p.setDelay(length)
	}
}

func (p *pod) setDelay(length time.Duration) {
	var next *answerDelay
	if length > 0 {
		next = &answerDelay{length: length, lifted: make(chan struct{})}
	}
	if previous := p.delay.Swap(next); previous != nil {
		close(previous.lifted)
	}
}

// AwaitDelay is called before the start of an answer is passed on. It returns at once unless the pod has a delay.
func (f *Flow) AwaitDelay(ctx context.Context) {
	delay := f.pod.delay.Load()
	if delay == nil {
		return
	}
	delay.noticed.Do(func() { record(f.port.timeline, f.pod, timeline.Record{Kind: timeline.AnswerDelayed}) })
	select {
	case <-time.After(delay.length):
	case <-delay.lifted:
	case <-ctx.Done():
	}
}
