// Package trace learns from an evenkeel cluster's proxy which pod got each of the load's requests.
package trace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const (
	// maxDeliveries take about 100 MB. They last through three minutes at 5,000 requests a second.
	maxDeliveries = 500_000
	// maxStreamBytes is more than that many deliveries take, so that no line is read without a limit.
	maxStreamBytes = 256 << 20
	// catchUpLimit is how long the stream may lag before the trace is taken to be incomplete.
	catchUpLimit = 5 * time.Second
)

// Recording is a trace that is being read.
type Recording struct {
	stream io.Closer
	asked  time.Time
	done   chan struct{}

	mu    sync.Mutex
	log   Log
	first time.Time // the server's time in the first batch
	until time.Time // and in the last
}

// Start begins to record a Service's deliveries. The caller must Close the recording.
func Start(ctx context.Context, client kubernetes.Interface, namespace, service string) (*Recording, error) {
	asked := time.Now()
	stream, err := client.CoreV1().RESTClient().Get().
		Namespace(namespace).Resource("services").Name(service).SubResource("trace").Stream(ctx)
	if err != nil {
		return nil, fmt.Errorf("trace service/%s: %w", service, err)
	}
	r := &Recording{stream: stream, asked: asked, done: make(chan struct{})}
	go r.read(io.LimitReader(stream, maxStreamBytes))
	return r, nil
}

func (r *Recording) read(stream io.Reader) {
	defer close(r.done)
	for lines := json.NewDecoder(stream); ; {
		var batch timeline.TraceBatch
		if lines.Decode(&batch) != nil || !r.add(batch) {
			return
		}
	}
}

func (r *Recording) add(batch timeline.TraceBatch) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if batch.Dropped > 0 || len(r.log)+len(batch.Deliveries) > maxDeliveries {
		return false
	}
	if r.first.IsZero() {
		r.first = batch.Until
	}
	r.log, r.until = append(r.log, batch.Deliveries...), batch.Until
	return true
}

// Log waits until every delivery so far has come, and returns them.
func (r *Recording) Log() (Log, error) {
	// The two clocks may differ, so only lengths of time are compared.
	elapsed := time.Since(r.asked)
	giveUp := time.After(catchUpLimit)
	for {
		r.mu.Lock()
		log, covered := r.log, r.until.Sub(r.first)
		r.mu.Unlock()
		if covered >= elapsed {
			return log, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-r.done:
			return nil, errors.New("the trace broke off, or there was too much traffic to keep it")
		case <-giveUp:
			return nil, errors.New("the trace fell behind")
		}
	}
}

// Close ends the recording.
func (r *Recording) Close() {
	_ = r.stream.Close()
	<-r.done
}
