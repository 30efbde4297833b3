package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/node/probe"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// recordedOutput bounds a probe's output in the timeline.
const recordedOutput = 512

// probes starts and stops a pod's probers as its state says. Its methods belong to the podLoop.
type probes struct {
	podLoop *podLoop
	all     []*containerProbe
	// started holds, by container, the count of instances up to the one that last became started.
	started []int32
}

// containerProbe is one probe of one container.
type containerProbe struct {
	*podLoop
	container int
	name      string
	kind      lifecycle.ProbeKind
	spec      *corev1.Probe
	origin    time.Time

	// The loop's own; prober is nil while there is nothing to probe.
	prober  *probe.Prober
	stop    context.CancelFunc
	subject *probe.Subject

	// The prober's own.
	series   *probeSeries
	last     probe.Attempt
	warnedOf string
}

// newProbes spreads the tickers out if the pod is one of many that start with the cluster (PROBE-3).
func newProbes(l *podLoop, pod *corev1.Pod, spread bool) *probes {
	p := &probes{podLoop: l, started: make([]int32, len(l.state.Containers))}
	for i, c := range l.state.Containers {
		if c.Started {
			p.started[i] = c.Instances
		}
		for _, kind := range lifecycle.ProbeKinds {
			spec := kind.Of(lifecycle.Spec(pod, i))
			if spec == nil {
				continue
			}
			w := &containerProbe{podLoop: l, container: i, name: c.Name, kind: kind, spec: spec}
			w.origin = l.state.StartTime
			if spread {
				w.origin = w.origin.Add(-rand.N(time.Duration(spec.PeriodSeconds) * time.Second))
			}
			p.all = append(p.all, w)
		}
	}
	return p
}

func (p *probes) update(ctx context.Context) {
	for _, w := range p.all {
		w.update(ctx)
	}
	for i := range p.started {
		if c := &p.podLoop.state.Containers[i]; c.Started && p.started[i] != c.Instances {
			p.started[i] = c.Instances
			p.kickUnready()
		}
	}
}

// kickUnready gives each started, unready container an extra readiness attempt (PROBE-7).
func (p *probes) kickUnready() {
	for _, w := range p.all {
		if w.kind == lifecycle.Readiness && w.subject != nil && !w.subject.Ready {
			w.prober.Kick()
		}
	}
}

// forget clears what the probes left with the node. They must have stopped.
func (p *probes) forget() {
	for _, w := range p.all {
		if w.series != nil {
			w.series.remove()
		}
		p.podLoop.node.guard.release(w.replica())
	}
}

func (w *containerProbe) update(ctx context.Context) {
	c, pod := &w.state.Containers[w.container], w.seen.pod
	if w.kind == lifecycle.Liveness {
		w.node.guard.follow(w.replica(), c, w.state.Termination != nil)
	}
	if !w.state.Probing(pod, w.container, w.kind) {
		if w.subject != nil {
			w.subject = nil
			w.prober.SetSubject(nil)
		}
		// A prober is kept across restarts for its count (PROBE-5), which startup has no use for once it has passed.
		startupPassed := w.kind == lifecycle.Startup && c.Started
		if isOver := w.state.Stopped() || startupPassed; isOver && w.stop != nil {
			w.stop()
			w.stop = nil
		}
		return
	}
	if w.subject != nil && w.subject.Attempt == c.Attempt() && w.subject.Ready == c.Ready {
		return
	}
	target := w.node.target(lifecycle.Spec(pod, w.container),
		w.state.Sandbox.IP, w.containerID(c.Name, c.Attempt()), "")
	w.subject = &probe.Subject{
		Attempt: c.Attempt(), StartedAt: c.Instance.StartedAt, Ready: c.Ready, Check: target.Check,
	}
	if w.stop == nil {
		w.startProber(ctx)
	}
	w.prober.SetSubject(w.subject)
}

func (w *containerProbe) startProber(ctx context.Context) {
	if w.series == nil {
		w.series = w.node.metrics.probeSeries(w.ref, w.name, title(w.kind))
	}
	ctx, w.stop = context.WithCancel(ctx)
	prober := probe.New(w.kind, w.spec, w.origin, func(a probe.Attempt) bool { return w.report(ctx, a) })
	w.prober = prober
	w.helpers.Go(func() { prober.Run(ctx) })
}

func (w *containerProbe) replica() replica { return replica{w.ref.UID, w.name} }

// report runs on the prober's goroutine. An attempt that changes nothing does not wake the loop.
func (w *containerProbe) report(ctx context.Context, a probe.Attempt) (accepted bool) {
	w.series.observe(a)
	w.recordAttempt(a)
	passed := a.Outcome == probe.Passed
	if w.kind == lifecycle.Liveness && !w.passesGuard(a) {
		return false
	}
	stillLive := w.kind == lifecycle.Liveness && passed
	sameReadiness := w.kind == lifecycle.Readiness && passed == a.Subject.Ready
	if a.Decisive && !stillLive && !sameReadiness {
		w.send(ctx, message{
			event: lifecycle.Verdict{Container: w.container, Attempt: a.Subject.Attempt, Probe: w.kind, Passed: passed},
		})
	}
	return true
}

func (w *containerProbe) passesGuard(a probe.Attempt) bool {
	guard := w.node.guard
	switch a.Outcome {
	case probe.Passed:
		guard.release(w.replica())
	case probe.Failed:
		restart, explanation := guard.failed(w.latestPod(), w.replica(), a.Subject.Attempt, a.Decisive)
		if explanation != "" {
			w.event(w.container, corev1.EventTypeWarning, "RestartGuard", explanation)
		}
		return restart || !a.Decisive
	}
	return true
}

// recordAttempt emits an attempt's events (PROBE-10, PROBE-11, HTTP-4) and its record.
func (w *containerProbe) recordAttempt(a probe.Attempt) {
	warn := func(reason, format string, args ...any) {
		w.event(w.container, corev1.EventTypeWarning, reason, title(w.kind)+" probe "+fmt.Sprintf(format, args...))
	}
	kind := timeline.ProbeErrored
	switch a.Outcome {
	case probe.Passed:
		kind = timeline.ProbePassed
		if a.Output != "" {
			warn("ProbeWarning", "warning: %s", a.Output)
		}
	case probe.Failed:
		kind = timeline.ProbeFailed
		warn("Unhealthy", "failed: %s", a.Output)
	case probe.NotRun:
		warn("Unhealthy", "errored and resulted in unknown state: %s", a.Output)
	case probe.Broken:
		warn("Unhealthy", "errored and resulted in failure state: %s", a.Output)
	}
	if a.CannotRun != "" && a.CannotRun != w.warnedOf {
		w.warnedOf = a.CannotRun
		warn("ProbeCannotRun", "cannot run, so %s: %s", consequence(w.kind), a.CannotRun)
	}
	repeatedPass := a.Outcome == probe.Passed && w.last.Outcome == probe.Passed &&
		w.last.Subject.Attempt == a.Subject.Attempt
	w.last = a
	if !repeatedPass {
		w.record(timeline.Record{
			Kind: kind, Container: w.name, Attempt: a.Subject.Attempt, Reason: string(w.kind),
			Message: strings.ToValidUTF8(a.Output[:min(len(a.Output), recordedOutput)], ""), Duration: a.Took,
		})
	}
}

func title(kind lifecycle.ProbeKind) string {
	return strings.ToUpper(string(kind[:1])) + string(kind[1:])
}

func consequence(kind lifecycle.ProbeKind) string {
	if kind == lifecycle.Liveness {
		return "it will never restart the container"
	}
	return "the container will never be ready"
}

// A probe's connection is too short for keep-alives to matter.
var probeDialer = net.Dialer{KeepAlive: -1}

// target reaches a container for probes or, given an execID, for a hook.
func (n *Node) target(spec *corev1.Container, ip string, id runtime.ContainerID, execID string) *probe.Target {
	exec := func(ctx context.Context, command []string) (int, []byte, []byte, error) {
		var stdout, stderr probe.Output
		code, err := n.runtime.Exec(ctx, id, runtime.ExecSpec{
			Argv: command, ID: execID, Streams: runtime.Streams{Stdout: &stdout, Stderr: &stderr},
		})
		if failure, ok := errors.AsType[*runtime.StartError](err); ok && namesMissingProgram(failure.Message) {
			err = missingProgram{err}
		}
		return code, stdout.Bytes(), stderr.Bytes(), err
	}
	return &probe.Target{Spec: spec, IP: ip, Dial: probeDialer.DialContext, Exec: exec}
}

func namesMissingProgram(message string) bool {
	return strings.Contains(message, "executable file not found") ||
		strings.Contains(message, "no such file or directory")
}

// missingProgram is probe.ErrNoProgram in the runtime's words.
type missingProgram struct{ error }

func (missingProgram) Is(target error) bool { return target == probe.ErrNoProgram }
