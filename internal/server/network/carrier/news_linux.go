package carrier

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

const (
	// maxRecords bounds what waits for a server. Later records are dropped.
	maxRecords = 4096
	// newsPause lets the connections of a busy Service share one message.
	newsPause = 20 * time.Millisecond
)

// newsDesk collects what the server has yet to hear.
type newsDesk struct {
	wake chan struct{}

	mu     sync.Mutex
	unsent feed.News
}

func newNewsDesk() *newsDesk { return &newsDesk{wake: make(chan struct{}, 1)} }

func (d *newsDesk) add(edit func(*feed.News)) {
	d.mu.Lock()
	edit(&d.unsent)
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *newsDesk) take() feed.News {
	d.mu.Lock()
	defer d.mu.Unlock()
	news := d.unsent
	d.unsent = feed.News{}
	return news
}

// putBack keeps the records of news that could not be sent. The next server counts connections from its own start.
func (d *newsDesk) putBack(news feed.News) {
	d.mu.Lock()
	defer d.mu.Unlock()
	records := slices.Concat(news.Records, d.unsent.Records)
	d.unsent.Records = records[:min(len(records), maxRecords)]
}

func (s *session) sendNews(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.carrier.news.wake:
		}
		s.send(feed.Reply{})
		time.Sleep(newsPause)
	}
}

// recorder is the route table's timeline.
type recorder struct{ *Carrier }

func (r recorder) Record(pod timeline.PodRef, record timeline.Record) {
	isAboutRoute := record.Kind == timeline.RouteAdded || record.Kind == timeline.RouteRemoved
	switch {
	case isAboutRoute && r.isRetired(): // the current carrier records it
	case r.config.Timeline != nil:
		r.config.Timeline.Record(pod, record)
	case record.Kind == timeline.Connected:
		r.news.add(func(news *feed.News) {
			if news.Connections == nil {
				news.Connections = map[types.UID]int{}
			}
			news.Connections[pod.UID]++
		})
	default:
		r.news.add(func(news *feed.News) {
			if len(news.Records) < maxRecords {
				news.Records = append(news.Records, feed.PodRecord{Pod: pod, Record: record})
			}
		})
	}
}
