package server

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/control/deployment"
	"github.com/evenkeel-project/evenkeel/internal/server/journal"
)

// countedTimelines adds the proxy's counts of requests to the journal's timelines.
type countedTimelines struct {
	journal *journal.Journal
	answers deployment.AnswersFunc
}

func (t countedTimelines) Timeline(namespace, name string, uid types.UID) (timeline.Pod, bool) {
	pod, found := t.journal.Timeline(namespace, name, uid)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	counts, _ := t.answers(ctx, []types.UID{pod.UID}) // the records are of use without them
	pod.Requests, pod.FailedRequests = counts[pod.UID].Total, counts[pod.UID].Failed
	pod.RefusedConnections = counts[pod.UID].Refused
	return pod, found
}
