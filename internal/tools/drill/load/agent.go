package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/version"
)

// AgentCommand is the argument that makes evenkeel, or evenkeel-agent, serve its standard streams.
const AgentCommand = "load-agent"

// ErrOtherVersion means that an agent might misread a plan, or count in another way.
var ErrOtherVersion = errors.New("the load agent is of another version")

// ServeStandardStreams is ServeAgent for a drill at the other end of standard input and output.
func ServeStandardStreams(ctx context.Context) error {
	return ServeAgent(ctx, struct {
		io.ReadCloser
		io.Writer
	}{os.Stdin, os.Stdout}, new(net.Dialer).DialContext)
}

// ServeAgent sends load as the Remote at the other end of conn asks, until conn closes.
func ServeAgent(ctx context.Context, conn io.ReadWriteCloser, dial Dialer) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	server := rpc.NewServer()
	if err := server.RegisterName("Agent", &agent{ctx: ctx, source: &Local{Dial: dial}}); err != nil {
		return err
	}
	server.ServeConn(conn)
	return nil
}

type agent struct {
	ctx    context.Context
	source Source
}

// TallyQuery asks an agent for its account.
type TallyQuery struct {
	Stop bool
	// KnownLosses and KnownEndings count those that the caller has already.
	KnownLosses, KnownEndings int
}

// PortQuery asks an agent to try a connection.
type PortQuery struct {
	Address string
	Timeout time.Duration
}

// HoldQuery asks an agent to keep requests unfinished at a server.
type HoldQuery struct {
	Plan  Plan
	Limit time.Duration
}

func (a *agent) Hold(query HoldQuery, held *[]Held) (err error) {
	*held, err = a.source.Hold(a.ctx, query.Plan, query.Limit)
	return err
}

func (a *agent) Version(_ bool, release *string) error {
	*release = version.Release
	return nil
}

func (a *agent) Now(_ bool, now *time.Time) error {
	*now = time.Now()
	return nil
}

func (a *agent) Start(plan Plan, _ *bool) error { return a.source.Start(a.ctx, plan) }

// StartMix is Start under a name that an agent lacks if it is too old to know a plan's Requests, and would drop them.
func (a *agent) StartMix(plan Plan, started *bool) error { return a.Start(plan, started) }

func (a *agent) Tally(query TallyQuery, tally *Tally) (err error) {
	if query.Stop {
		*tally, err = a.source.Stop(a.ctx)
	} else {
		*tally, err = a.source.Tally(a.ctx)
	}
	tally.Losses = tally.Losses[min(query.KnownLosses, len(tally.Losses)):]
	tally.Endings = tally.Endings[min(query.KnownEndings, len(tally.Endings)):]
	return err
}

func (a *agent) CheckPort(query PortQuery, reply *Reply) (err error) {
	*reply, err = a.source.CheckPort(a.ctx, query.Address, query.Timeout)
	return err
}

// Remote is the Source that sends from an agent. It gives times by this machine's clock.
// Start, Tally and Stop must not be called at the same time.
type Remote struct {
	client  *rpc.Client
	skew    time.Duration // this clock less the agent's
	losses  []Loss
	endings []Ending
}

// Attach connects to the agent at the other end of conn.
func Attach(ctx context.Context, conn io.ReadWriteCloser) (*Remote, error) {
	r := &Remote{client: rpc.NewClient(conn)}
	// The quickest round trip gives the best reading of the agent's clock.
	quickest := time.Duration(-1)
	for range 5 {
		asked := time.Now()
		theirs, err := call[bool, time.Time](ctx, r, "Now", true)
		if err != nil {
			_ = r.Close()
			return nil, err
		}
		if trip := time.Since(asked); quickest < 0 || trip < quickest {
			quickest, r.skew = trip, asked.Add(trip/2).Sub(theirs)
		}
	}
	return r, nil
}

func call[Query, Reply any](ctx context.Context, r *Remote, method string, query Query) (none Reply, _ error) {
	var reply Reply
	select {
	case done := <-r.client.Go("Agent."+method, query, &reply, nil).Done:
		if done.Error != nil {
			return none, fmt.Errorf("the load agent: %w", done.Error)
		}
		return reply, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// CheckVersion returns ErrOtherVersion unless the agent is of this release.
func (r *Remote) CheckVersion(ctx context.Context, release string) error {
	theirs, err := call[bool, string](ctx, r, "Version", true)
	if _, lacksMethod := errors.AsType[rpc.ServerError](err); lacksMethod {
		theirs, err = "older", nil
	}
	if err == nil && theirs != release {
		return fmt.Errorf("%w: it is %s, and this evenkeel is %s", ErrOtherVersion, theirs, release)
	}
	return err
}

// Close ends the agent's work.
func (r *Remote) Close() error { return r.client.Close() }

// Start implements Source.
func (r *Remote) Start(ctx context.Context, plan Plan) error {
	r.losses, r.endings = nil, nil
	method := "Start"
	if len(plan.Requests) > 0 {
		method = "StartMix"
	}
	_, err := call[Plan, bool](ctx, r, method, plan)
	return err
}

// Tally implements Source.
func (r *Remote) Tally(ctx context.Context) (Tally, error) { return r.tally(ctx, false) }

// Stop implements Source.
func (r *Remote) Stop(ctx context.Context) (Tally, error) { return r.tally(ctx, true) }

func (r *Remote) tally(ctx context.Context, stop bool) (Tally, error) {
	query := TallyQuery{Stop: stop, KnownLosses: len(r.losses), KnownEndings: len(r.endings)}
	tally, err := call[TallyQuery, Tally](ctx, r, "Tally", query)
	if err != nil {
		return Tally{}, err
	}
	tally.Start = tally.Start.Add(r.skew)
	for _, ending := range tally.Endings {
		ending.Found, ending.Socket.Opened = ending.Found.Add(r.skew), ending.Socket.Opened.Add(r.skew)
		r.endings = append(r.endings, ending)
	}
	for _, loss := range tally.Losses {
		loss.Sent, loss.Ended = loss.Sent.Add(r.skew), loss.Ended.Add(r.skew)
		loss.Socket.Opened = loss.Socket.Opened.Add(r.skew)
		r.losses = append(r.losses, loss)
	}
	tally.Losses, tally.Endings = slices.Clip(r.losses), slices.Clip(r.endings)
	return tally, nil
}

// CheckPort implements Source.
func (r *Remote) CheckPort(ctx context.Context, address string, timeout time.Duration) (Reply, error) {
	return call[PortQuery, Reply](ctx, r, "CheckPort", PortQuery{Address: address, Timeout: timeout})
}

// Hold implements Source.
func (r *Remote) Hold(ctx context.Context, plan Plan, limit time.Duration) ([]Held, error) {
	held, err := call[HoldQuery, []Held](ctx, r, "Hold", HoldQuery{Plan: plan, Limit: limit})
	for i := range held {
		held[i].Began, held[i].Ended = held[i].Began.Add(r.skew), held[i].Ended.Add(r.skew)
	}
	return held, err
}
