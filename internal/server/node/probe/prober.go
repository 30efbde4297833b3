package probe

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

const (
	// triesOnError is how often a probe that cannot be attempted is tried at one tick (PROBE-11).
	triesOnError = 3
	// resync is the longest that an unready container goes without a probe (PROBE-7).
	resync = time.Minute

	// All tickers start on a common beat, since waking the process costs as much as a probe.
	beat = 50 * time.Millisecond

	// Kubernetes takes about a second to see that a container runs, so it never
	// probes one in its first moments. We do, to find it ready sooner, and make
	// up for it by overlooking what fails that early.
	readinessHeadStart = time.Second
	livenessHeadStart  = 500 * time.Millisecond
	secondLook         = 100 * time.Millisecond
)

// Subject is the container instance that a Prober checks.
type Subject struct {
	Attempt   int32
	StartedAt time.Time
	Ready     bool
	Check     func(context.Context, *corev1.Probe) Result
}

// Attempt is one finished check.
type Attempt struct {
	Result
	Subject *Subject
	Took    time.Duration
	// Decisive is set when the outcome has reached its threshold (PROBE-5).
	Decisive bool
}

// Prober runs one probe of one container, through all of that container's instances.
type Prober struct {
	Kind lifecycle.ProbeKind
	Spec *corev1.Probe
	// Origin is a time at which the ticker ticks (PROBE-3).
	Origin time.Time
	// Report is called for every attempt. By returning false it rejects a
	// verdict: the count stands, so the next such outcome is decisive again.
	Report func(Attempt) (accepted bool)

	mu      sync.Mutex
	subject *Subject
	abort   context.CancelFunc // of the attempt under way
	kicks   chan struct{}

	// The rest is Run's own.
	last    Outcome
	run     int32
	decided int32 // the instance that has had its one startup or liveness verdict, or -1
}

// New returns a Prober that has no subject yet.
func New(kind lifecycle.ProbeKind, spec *corev1.Probe, origin time.Time, report func(Attempt) bool) *Prober {
	return &Prober{Kind: kind, Spec: spec, Origin: origin, Report: report, kicks: make(chan struct{}, 1), decided: -1}
}

// SetSubject sets what is probed; nil pauses the probe. An attempt at another instance is dropped.
func (p *Prober) SetSubject(subject *Subject) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sameInstance := subject != nil && p.subject != nil && subject.Attempt == p.subject.Attempt
	if p.abort != nil && !sameInstance {
		p.abort()
	}
	p.subject = subject
}

// Kick runs the probe at once and restarts its ticker (PROBE-7).
func (p *Prober) Kick() {
	select {
	case p.kicks <- struct{}{}:
	default:
	}
}

// Run probes until ctx ends. Attempts never overlap; a tick that falls during one is made up at its end.
func (p *Prober) Run(ctx context.Context) {
	period := time.Duration(p.Spec.PeriodSeconds) * time.Second
	tickAfter := func(t time.Time) time.Time { return t.Add(period - t.Sub(onBeat(p.Origin))%period) }
	timer := time.NewTimer(time.Until(tickAfter(time.Now())))
	defer timer.Stop()
	restartTicker := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-p.kicks:
			restartTicker = true
		}
		began := time.Now()
		if restartTicker {
			p.Origin = began
		}
		next := tickAfter(began)
		sooner := p.attempt(ctx)
		restartTicker = !sooner.IsZero() && sooner.Before(next)
		if restartTicker {
			next = sooner
		}
		timer.Reset(time.Until(next))
	}
}

// onBeat rounds up to the beat, and keeps the monotonic clock's reading.
func onBeat(t time.Time) time.Time {
	return t.Add((beat - time.Duration(t.UnixNano())%beat) % beat)
}

// attempt checks the subject, if it is due. It may name a time before the next tick to try again.
func (p *Prober) attempt(ctx context.Context) (again time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.mu.Lock()
	subject := p.subject
	p.abort = cancel
	p.mu.Unlock()
	if subject == nil || p.decided == subject.Attempt {
		return time.Time{}
	}
	began := time.Now()
	if p.Kind == lifecycle.Readiness && !subject.Ready {
		again = began.Add(resync)
	}
	if began.Sub(subject.StartedAt) < time.Duration(p.Spec.InitialDelaySeconds)*time.Second {
		return again // PROBE-4
	}

	var result Result
	for range triesOnError {
		result = subject.Check(ctx, p.Spec)
		if result.Outcome == Passed || result.Outcome == Failed || ctx.Err() != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return time.Time{}
	}
	if result.Outcome != Passed {
		if overlooked, retry := p.headStart(subject, result); overlooked {
			return retry
		}
	}
	attempt := Attempt{Result: result, Subject: subject, Took: time.Since(began), Decisive: p.count(result.Outcome)}
	accepted := p.Report(attempt)
	if attempt.Decisive && result.Outcome == Passed {
		again = time.Time{}
	}
	failedLiveness := p.Kind == lifecycle.Liveness && result.Outcome == Failed
	isFinal := p.Kind == lifecycle.Startup || failedLiveness
	if accepted && attempt.Decisive && isFinal {
		p.run, p.decided = 0, subject.Attempt
	}
	return again
}

// headStart overlooks a failure in the instance's first moments. Readiness is then tried
// again: often while nothing listens, and just twice if the container can see the attempts.
func (p *Prober) headStart(subject *Subject, result Result) (overlooked bool, retry time.Time) {
	age := time.Since(subject.StartedAt)
	switch {
	case p.Kind != lifecycle.Readiness:
		return age < livenessHeadStart, time.Time{}
	case age >= readinessHeadStart:
		return false, time.Time{}
	case result.refused:
		age = min(age+min(2*time.Millisecond+age/4, 50*time.Millisecond), readinessHeadStart)
	case age < secondLook:
		age = secondLook
	default:
		age = readinessHeadStart
	}
	return true, subject.StartedAt.Add(age)
}

// count adds an outcome to the run of equal ones, and reports whether that has reached its threshold (PROBE-5).
func (p *Prober) count(outcome Outcome) (decisive bool) {
	if outcome != Passed && outcome != Failed {
		return false
	}
	if outcome != p.last {
		p.last, p.run = outcome, 0
	}
	threshold := p.Spec.FailureThreshold
	if outcome == Passed {
		threshold = p.Spec.SuccessThreshold
	}
	p.run = min(p.run+1, threshold)
	return p.run == threshold
}
