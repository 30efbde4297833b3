package lanes

import (
	"slices"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

func TestAContainerThatCannotRunIsDrawnAsFailing(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	pod := timeline.Pod{Records: []timeline.Record{
		{Time: at(1), Kind: timeline.ContainerWaiting, Container: "app", Reason: "ContainerCreating"},
		{Time: at(2), Kind: timeline.ContainerWaiting, Container: "app", Reason: "ErrImagePull"},
		{Time: at(3), Kind: timeline.ContainerWaiting, Container: "app", Reason: "ImagePullBackOff"},
		{Time: at(4), Kind: timeline.ContainerStarted, Container: "other"},
		{Time: at(5), Kind: timeline.ContainerStarted, Container: "app"},
		{Time: at(6), Kind: timeline.ContainerWaiting, Container: "app", Reason: "CrashLoopBackOff"},
		{Time: at(7), Kind: timeline.PodDeleted},
	}}
	want := []timeline.Span{
		{Interval: timeline.Interval{From: at(2), To: at(5)}, State: failing},
		{Interval: timeline.Interval{From: at(6), To: at(7)}, State: failing},
	}
	if got := failures(pod); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
