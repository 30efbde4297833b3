package api

import (
	"context"
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// oneTrace allows one trace at a time, whose every batch names the Service as its pod.
type oneTrace chan struct{}

func (oneTrace) Sync(context.Context) {}

func (open oneTrace) Trace(service types.NamespacedName) (func() timeline.TraceBatch, func(), bool) {
	select {
	case open <- struct{}{}:
	default:
		return nil, nil, false
	}
	batch := timeline.TraceBatch{Deliveries: []timeline.Delivery{{Pod: service.String()}}}
	return func() timeline.TraceBatch { return batch }, func() { <-open }, true
}

func TestATraceNeedsItsOwnPermissionAndEndsWithItsReader(t *testing.T) {
	open := make(oneTrace, 1)
	a := startAPI(t, func(config *Config) { config.Traffic = open })
	const services = "/api/v1/namespaces/default/services"
	a.create(services, `{metadata: {name: web}, spec: {ports: [{port: 80}]}}`)
	a.get(services + "/missing/trace").want(404)
	a.holding("reader", `[{apiGroups: [""], resources: [services], verbs: [get]}]`).
		get(services + "/web/trace").want(403)

	tracer := a.holding("tracer", `[{apiGroups: [""], resources: [services/trace], verbs: [get]}]`)
	stream := tracer.open("GET "+services+"/web/trace", "", "")
	var batch timeline.TraceBatch
	must(t, json.NewDecoder(stream.Body).Decode(&batch))
	if got := batch.Deliveries[0].Pod; got != "default/web" {
		t.Errorf("traced %s", got)
	}
	a.get(services + "/web/trace").want(429)
	must(t, stream.Body.Close())
	open <- struct{}{} // waits for the trace to be stopped
}
