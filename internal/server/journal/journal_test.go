package journal

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var web = timeline.PodRef{Namespace: "default", Name: "web", UID: "1"}

func open(t *testing.T, dir string) *Journal {
	t.Helper()
	j, err := Open(dir, func(uid types.UID) bool { return uid == web.UID }, slog.New(slog.DiscardHandler))
	testkit.Must(t, err)
	return j
}

func TestRecordsComeBackInTimeOrderAfterReopening(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	j := open(t, dir)
	j.Record(web, timeline.Record{Time: now.Add(time.Second), Kind: timeline.PodReady})
	j.Record(web, timeline.Record{Time: now, Kind: timeline.PodCreated})
	j.Record(web, timeline.Record{Kind: timeline.Connected})
	if pod, _ := j.Timeline("default", "web", web.UID); pod.Connections != 1 {
		t.Errorf("counted %d connections", pod.Connections)
	}
	pod, ok := open(t, dir).Timeline("default", "web", "")
	if !ok || pod.UID != web.UID || len(pod.Records) != 2 || pod.Records[0].Kind != timeline.PodCreated {
		t.Errorf("got %+v", pod)
	}
	if _, ok := j.Timeline("default", "we", ""); ok {
		t.Error("a pod that never was has a timeline")
	}
}

func TestAPodsFileStaysBoundedAndKeepsTheNewest(t *testing.T) {
	j := open(t, t.TempDir())
	const records = 2000
	for i := range records {
		j.Record(web, timeline.Record{
			Kind: timeline.ProbeFailed, Reason: strconv.Itoa(i), Message: strings.Repeat("x", 1000),
		})
	}
	pod, _ := j.Timeline("default", "web", web.UID)
	if n := len(pod.Records); n == 0 || n*1000 > maxFileBytes || pod.Records[n-1].Reason != strconv.Itoa(records-1) {
		t.Errorf("kept %d records", n)
	}
}

func TestADeletedPodsRecordsLastAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := open(t, t.TempDir())
		go func() { _ = j.Run(t.Context()) }()
		j.Record(web, timeline.Record{Kind: timeline.PodCreated})
		time.Sleep(2 * retention)
		j.Retire(web)
		time.Sleep(retention - time.Second)
		if _, ok := j.Timeline("default", "web", ""); !ok {
			t.Error("the records went early")
		}
		time.Sleep(2 * time.Second)
		if _, ok := j.Timeline("default", "web", ""); ok {
			t.Error("the records stayed")
		}
	})
}
