package feed

import (
	"context"
	"errors"
	"time"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// readLimit bounds the calls that have no context of their own.
const readLimit = 5 * time.Second

var errNoCarrier = errors.New("no carrier is running")

// AwaitFlows returns when no carrier has anything in flight to a pod, or ctx ends. The pod must be draining.
func (f *Feed) AwaitFlows(ctx context.Context, pod types.UID) {
	f.Sync(ctx)
	for _, link := range f.allLinks(ctx) {
		_, _ = link.Call(ctx, Call{Operation: AwaitFlows, Pods: []types.UID{pod}}) // flows end with their carrier
	}
}

func (f *Feed) askCurrent(ctx context.Context, call Call) (Reply, error) {
	link := f.current.Load()
	if link == nil {
		return Reply{}, errNoCarrier
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	return link.Call(ctx, call)
}

// Answers returns the current carrier's counts. See route.Table.Answers.
func (f *Feed) Answers(ctx context.Context, pods []types.UID) (map[types.UID]route.Answers, error) {
	reply, err := f.askCurrent(ctx, Call{Operation: Answers, Pods: pods})
	return reply.Answers, err
}

// Gather returns the current carrier's metrics, or none if it does not answer: the server's own are then needed most.
func (f *Feed) Gather() ([]*dto.MetricFamily, error) {
	reply, _ := f.askCurrent(context.Background(), Call{Operation: Metrics})
	families := make([]*dto.MetricFamily, len(reply.Metrics))
	for i, encoded := range reply.Metrics {
		families[i] = &dto.MetricFamily{}
		if err := proto.Unmarshal(encoded, families[i]); err != nil {
			return nil, err
		}
	}
	return families, nil
}

// Trace records which pod gets each of a Service's connections and requests. See proxy.Proxy.Trace.
// Where a carrier came or went, the batch counts a dropped delivery, since it may have a gap.
func (f *Feed) Trace(service types.NamespacedName) (take func() timeline.TraceBatch, stop func(), ok bool) {
	if f.traces.Add(1) > proxy.MaxTraces {
		f.traces.Add(-1)
		return nil, nil, false
	}
	t := &trace{feed: f, call: Call{Operation: TakeTrace, Service: service, Handle: f.handles.Add(1)}}
	t.take()
	return t.take, t.stop, true
}

type trace struct {
	feed *Feed
	call Call
	// links are those of the last take.
	links []*Link
}

func (t *trace) take() timeline.TraceBatch {
	ctx, cancel := context.WithTimeout(context.Background(), readLimit)
	defer cancel()
	batch := timeline.TraceBatch{Until: time.Now()}
	for _, link := range t.links {
		if link.Err() != nil {
			batch.Dropped++
		}
	}
	t.links = t.feed.allLinks(ctx)
	for _, link := range t.links {
		reply, err := link.Call(ctx, t.call)
		batch.Deliveries = append(batch.Deliveries, reply.Trace.Deliveries...)
		batch.Dropped += reply.Trace.Dropped
		if err != nil || reply.TraceBegins {
			batch.Dropped++
		}
	}
	return batch
}

func (t *trace) stop() {
	for _, link := range t.links {
		link.tell(Call{Operation: StopTrace, Handle: t.call.Handle})
	}
	t.feed.traces.Add(-1)
}
