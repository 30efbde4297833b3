// Package dashboard serves one read-only page that shows a cluster's workloads live.
//
// It speaks only the Kubernetes API and may import no package of the server.
package dashboard

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Options say what to show.
type Options struct {
	Config *rest.Config
	// Reload, if set, reads Config again after a break: a cluster that was made anew has new credentials.
	Reload       func() (*rest.Config, error)
	ClusterName  string
	Namespace    string // empty means all
	RepeatProbes bool   // see why.Question
}

// Dashboard follows a cluster, and is the page's http.Handler.
type Dashboard struct {
	options Options
	token   string
	pods    *follow.Follower
	running sync.WaitGroup
	stop    context.CancelFunc

	mu         sync.Mutex
	connection *connection
	// failure is why the last try to connect again failed.
	failure error
	// held are the moments at which pages were paused, oldest first.
	held []*moment
}

// Open starts to follow the cluster, and returns once it has seen what is there. The caller must Close it.
func Open(ctx context.Context, options Options) (*Dashboard, error) {
	scope := follow.Scope{Namespace: options.Namespace, Selector: labels.Everything(), BestEffort: true, Recall: true}
	d := &Dashboard{options: options, token: rand.Text(), pods: follow.New(scope)}
	ctx, d.stop = context.WithCancel(ctx)
	first, err := connect(ctx, options.Config, options.Namespace, d.pods)
	if err != nil {
		d.Close()
		return nil, err
	}
	d.connection = first
	d.running.Go(func() { d.stayConnected(ctx, first) })
	return d, nil
}

const reconnectEvery = time.Second

// stayConnected replaces a broken connection whole, so that the page is either current or says that it is not.
func (d *Dashboard) stayConnected(ctx context.Context, current *connection) {
	for {
		<-current.ended
		current.running.Wait()
		select {
		case <-ctx.Done():
			return
		case <-time.After(reconnectEvery):
		}
		next, err := d.reconnect(ctx)
		if err == nil {
			current = next
		}
		d.mu.Lock()
		d.connection, d.failure = current, err
		d.mu.Unlock()
	}
}

func (d *Dashboard) reconnect(ctx context.Context) (c *connection, err error) {
	config := d.options.Config
	if d.options.Reload != nil {
		config, err = d.options.Reload()
	}
	if err != nil {
		return nil, &noClusterError{err}
	}
	return connect(ctx, config, d.options.Namespace, d.pods)
}

// live returns the connection if what it holds is current, and otherwise the reason why not.
func (d *Dashboard) live(ctx context.Context) (*connection, error) {
	d.mu.Lock()
	c, failure := d.connection, d.failure
	d.mu.Unlock()
	if failure != nil {
		return nil, failure
	}
	return c, c.check(ctx)
}

// Token is what every request must carry, as ?token= or as a bearer token.
func (d *Dashboard) Token() string { return d.token }

// Close stops following the cluster.
func (d *Dashboard) Close() {
	d.stop()
	d.running.Wait()
	d.pods.Close()
}
