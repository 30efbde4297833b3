package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// silenceLimit is how long the API may leave requests unanswered before the server counts as stuck.
// A healthy server answers all through a graceful stop, however long its pods take.
const silenceLimit = 20 * time.Second

// Restart replaces the server with the running binary, leaving the pods alone.
// If that fails, it sees to it that some server is serving before it returns the error.
func (c *Cluster) Restart(ctx context.Context) error {
	err := c.processes.restart(ctx)
	if err == nil || !c.isSilent(ctx) {
		return err
	}
	c.processes.killServers()
	if c.isSilent(ctx) {
		return fmt.Errorf("%w; no server answers, even after a kill, so try `evenkeel down` and `evenkeel up`", err)
	}
	return fmt.Errorf("%w; the server was stuck and was killed, and the previous binary serves again", err)
}

// isSilent reports whether requests go unanswered for silenceLimit. The keeper holds the API's
// socket, so a stuck server shows as a timeout. Any other error is no evidence against it.
func (c *Cluster) isSilent(ctx context.Context) bool {
	asking, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	for asking.Err() == nil {
		err := c.Client.CoreV1().RESTClient().Get().AbsPath("/api/v1/namespaces/default").Do(asking).Error()
		if asking.Err() == nil && !utilnet.IsTimeout(err) {
			return false
		}
	}
	return ctx.Err() == nil
}

// Stop stops the pods gracefully, or at once when ctx ends, and then the cluster. If the server
// is stuck, it aborts the cluster. A throwaway cluster's directory is removed.
func (c *Cluster) Stop(ctx context.Context) error {
	c.processes.resumeServers()
	c.processes.stop()
	err := c.waitWhileAnswering(ctx)
	if ctx.Err() != nil {
		err = c.hurry()
	}
	if errors.Is(err, errStuck) {
		c.Aborted = true
		err = Abort(c.Dir)
	}
	if c.removeDir != nil {
		return errors.Join(err, c.removeDir())
	}
	return err
}

// Kill is Stop without the grace periods.
func (c *Cluster) Kill() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return c.Stop(ctx)
}

var errStuck = errors.New("the server is stuck")

// waitWhileAnswering is Wait, but returns errStuck if the API falls silent.
func (c *Cluster) waitWhileAnswering(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			if c.isSilent(ctx) {
				cancel(errStuck)
			}
		}
	}()
	err := c.Wait(ctx)
	if errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

// hurry asks for an immediate stop. It repeats the request, since two signals sent together may arrive as one.
func (c *Cluster) hurry() error {
	const repeat = 50 * time.Millisecond
	for deadline := time.Now().Add(silenceLimit); time.Now().Before(deadline); {
		ctx, cancel := context.WithTimeout(context.Background(), repeat)
		err := c.Wait(ctx)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		c.processes.stop()
	}
	return errStuck
}
