package trafficpath

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

const (
	// shutdownRoom is the least of the grace period that advice leaves to an application after the sleep.
	shutdownRoom = 10 * time.Second
	// idleMargin is how much longer than a proxy a server should keep an idle connection.
	idleMargin = 5 * time.Second
)

// Pods is what is known of a workload, from its manifests or from a drill. A zero means unknown, or none.
type Pods struct {
	// PreStop is how long the hook takes.
	PreStop time.Duration
	// Accepts is how long a deleted pod goes on taking requests. It is taken to be at least PreStop.
	Accepts time.Duration
	// Shutdown runs from the stop signal to the exit.
	Shutdown       time.Duration
	LongestRequest time.Duration
	Grace          time.Duration
	// Startup runs from a pod's creation until its containers are ready.
	Startup  time.Duration
	MinReady time.Duration
	// Surge and Unavailable are a rollout's limits, in pods. With no Replicas, the rollout is not assessed.
	Replicas, Surge, Unavailable int
	// IdleTimeout is when the server closes an idle connection.
	IdleTimeout time.Duration
	// CutsRequests is set if the server does not finish the requests that it has begun when it stops.
	CutsRequests bool
	// Method is that of the requests. It is GET if empty.
	Method  string
	HasBody bool
}

// Assessment is how a workload fares behind a path, worked out and not run.
type Assessment struct {
	// Safe is set if every one of Reasons is only a warning.
	Safe    bool
	Reasons []Reason
	// Needs would end all of Reasons that a setting can end, the warnings too.
	Needs Needs
}

// Reason is one way in which requests fail.
type Reason struct {
	// Cause is zero where the catalogue has none.
	Cause cause.Cause
	Text  string
	// Warning is set if the assessed request is not expected to be lost, or if the reason rests on a guess.
	Warning bool
	// HiddenForGET is set if the path's retries save a GET, and would not save a POST.
	HiddenForGET bool
}

// Needs are the values that settings must get. A zero means that the setting can stay.
type Needs struct {
	PreStop, Grace time.Duration
	// Gate says how to turn the gate on. It and MinReady are alternatives, and the gate is the better one.
	Gate     string
	MinReady time.Duration
	// KeepAlive is for the server's idle timeout.
	KeepAlive time.Duration
	// Sidecar says how to make the sidecar last.
	Sidecar string
}

// Reason returns the one that has a cause.
func (a Assessment) Reason(c cause.Cause) (Reason, bool) {
	i := slices.IndexFunc(a.Reasons, func(r Reason) bool { return r.Cause.Title == c.Title })
	if i < 0 {
		return Reason{}, false
	}
	return a.Reasons[i], true
}

// OnlyByRetries reports whether the workload is safe for its requests, and would not be for a POST.
func (a Assessment) OnlyByRetries() bool {
	return a.Safe && slices.ContainsFunc(a.Reasons, func(r Reason) bool { return r.HiddenForGET })
}

// PreStop is the sleep that covers the path's lag.
func (p Path) PreStop() time.Duration { return cause.PreStopFor(p.DropLag) }

// MinReady is the minReadySeconds with which each new pod has traffic before the rollout goes on.
func (p Path) MinReady() time.Duration { return wholeSeconds(p.AddLag) }

// KeepAlive is the idle timeout that a server needs. It is 0 if the path has no pool.
func (p Path) KeepAlive() time.Duration {
	if p.PoolIdle == 0 {
		return 0
	}
	return wholeSeconds(p.PoolIdle) + idleMargin
}

// GraceFor is the grace period that goes with a new preStop sleep. It is the present one if that leaves room
// to shut down. Otherwise the application keeps the time that it has after its present hook.
func (pods Pods) GraceFor(preStop time.Duration) time.Duration {
	room := max(shutdownRoom, wholeSeconds(max(pods.Shutdown, pods.LongestRequest))+time.Second)
	if pods.Grace >= preStop+room {
		return pods.Grace
	}
	return wholeSeconds(preStop + max(room, pods.Grace-pods.PreStop))
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

func seconds(d time.Duration) string {
	return fmt.Sprintf("%g s", float64(d.Round(100*time.Millisecond).Milliseconds())/1000)
}

// Assess works out whether a rollout loses requests behind the path, and what would stop that.
func (p Path) Assess(pods Pods) Assessment {
	pods.Method = cmp.Or(pods.Method, http.MethodGet)
	pods.Accepts = max(pods.Accepts, pods.PreStop)
	a := assessor{path: p, pods: pods}
	a.assessStop()
	a.assessRequestsInFlight()
	a.assessGrace()
	a.assessRollout()
	a.assessSidecar()
	a.assessIdle()
	if p.AnswerTimeout > 0 && pods.LongestRequest > p.AnswerTimeout {
		a.add(Reason{Text: fmt.Sprintf("a request takes %s, and %s gives up after %s",
			seconds(pods.LongestRequest), p.Name, seconds(p.AnswerTimeout))})
	}
	a.Safe = !slices.ContainsFunc(a.Reasons, func(r Reason) bool { return !r.Warning })
	return a.Assessment
}

type assessor struct {
	Assessment
	path Path
	pods Pods
}

func (a *assessor) add(r Reason) { a.Reasons = append(a.Reasons, r) }

// addRetried adds a failure that the path may repeat.
func (a *assessor) addRetried(r Reason, repeats func(method string, hasBody bool) bool) {
	r.HiddenForGET = repeats(http.MethodGet, false) && !repeats(http.MethodPost, true)
	repeated := repeats(a.pods.Method, a.pods.HasBody)
	r.Warning = r.Warning || repeated
	switch {
	case r.HiddenForGET:
		r.Text += "; its retries hide that for a GET, but not for a POST"
	case repeated:
		r.Text += "; only its retries hide that"
	}
	a.add(r)
}

func (a *assessor) assessStop() {
	if a.pods.Accepts >= a.path.DropLag {
		return
	}
	a.Needs.PreStop = a.path.PreStop()
	a.addRetried(Reason{
		Cause: cause.StoppedWhileRouted,
		Text: fmt.Sprintf("a deleted pod takes requests for %s, and %s sends them for %s",
			seconds(a.pods.Accepts), a.path.Name, seconds(a.path.DropLag)),
	}, func(method string, hasBody bool) bool {
		return a.path.PerRequest && a.path.Retry.hidesDeadPod(method, hasBody) && a.retryFindsLivePod()
	})
}

func (a *assessor) assessRequestsInFlight() {
	lastAnswer := a.path.DropLag + a.pods.LongestRequest
	overInTime := a.path.PerRequest && lastAnswer <= a.pods.Accepts
	if !a.pods.CutsRequests || overInTime {
		return
	}
	a.addRetried(Reason{
		Cause: cause.CutInFlight,
		Text: fmt.Sprintf("a deleted pod breaks off its requests after %s, when it can still have some from %s",
			seconds(a.pods.Accepts), a.path.Name),
	}, func(method string, hasBody bool) bool {
		return !a.path.Retry.SamePod && a.path.Retry.RepeatsBroken(method, hasBody)
	})
}

func (a *assessor) assessGrace() {
	pods := a.pods
	if pods.Grace == 0 {
		return
	}
	// A pod must outlast its own shutdown, and the last request that the path sends it.
	needed := max(pods.PreStop+pods.Shutdown, min(pods.Accepts, a.path.DropLag)+pods.LongestRequest)
	tooShort := needed > pods.Grace
	if tooShort {
		a.add(Reason{
			Cause: cause.GraceTooShort,
			Text: fmt.Sprintf("a pod needs %s to stop, and its grace period is %s",
				seconds(needed), seconds(pods.Grace)),
		})
	}
	grace := pods.GraceFor(max(a.Needs.PreStop, pods.PreStop))
	changes := tooShort || a.Needs.PreStop > 0
	if changes && grace > pods.Grace {
		a.Needs.Grace = grace
	}
}

// wait is how long a rollout waits once a new pod's containers are ready.
func (a *assessor) wait() time.Duration {
	if a.path.Gate.On {
		return a.path.AddLag + a.pods.MinReady
	}
	return a.pods.MinReady
}

// batch is how many pods a rollout replaces at once.
func (a *assessor) batch() int { return max(1, a.pods.Surge+a.pods.Unavailable) }

// lastDeletion is when a rollout deletes the last old pod, from when the first new pod's containers are ready.
func (a *assessor) lastDeletion() time.Duration {
	mustBeAvailable := max(0, a.pods.Replicas-a.pods.Unavailable)
	rounds := (mustBeAvailable + a.batch() - 1) / a.batch()
	return time.Duration(rounds)*(a.pods.Startup+a.wait()) - a.pods.Startup
}

// retryFindsLivePod reports whether, all through a rollout, the path has a live pod and no more dead ones than retries.
func (a *assessor) retryFindsLivePod() bool {
	if a.pods.Replicas == 0 || a.lastDeletion()+a.pods.Accepts < a.path.AddLag {
		return false
	}
	dead := a.pods.Replicas
	if round := a.pods.Startup + a.wait(); round > 0 {
		deadFor := a.path.DropLag - a.pods.Accepts
		dead = min(dead, a.batch()*int((deadFor+round-1)/round))
	}
	return dead <= a.path.Retry.Times
}

func (a *assessor) assessRollout() {
	if a.pods.Replicas == 0 {
		return
	}
	served := a.path.DropLag
	if a.path.FallsBack {
		served = max(served, a.pods.Accepts)
	}
	gap := a.path.AddLag - a.lastDeletion() - served
	if gap <= 0 {
		return
	}
	if a.pods.Unavailable >= a.pods.Replicas {
		a.add(Reason{
			Cause: cause.RolloutTakesAll,
			Text: fmt.Sprintf("a rollout stops every pod at once, which leaves %s with none for %s",
				a.path.Name, seconds(gap)),
		})
		return
	}
	a.add(Reason{
		Cause: cause.RoutedTooLate,
		Text: fmt.Sprintf("%s takes %s to add a ready pod, so a rollout can leave it with none for %s",
			a.path.Name, seconds(a.path.AddLag), seconds(gap)),
	})
	a.Needs.Gate, a.Needs.MinReady = a.path.Gate.Enable, a.path.MinReady()
}

func (a *assessor) assessSidecar() {
	sidecar := a.path.Sidecar
	if !sidecar.Classic {
		return
	}
	r := Reason{Cause: cause.SiblingExitedFirst}
	switch lastAnswer := a.path.DropLag + a.pods.LongestRequest; {
	case sidecar.Serves < a.path.DropLag:
		r.Text = fmt.Sprintf("the %s sidecar takes requests for %s after a deletion, and %s sends them for %s",
			sidecar.Mesh, seconds(sidecar.Serves), a.path.Name, seconds(a.path.DropLag))
	case sidecar.Lives < lastAnswer:
		r.Text = fmt.Sprintf("the %s sidecar ends %s after a deletion, and the last answer can come at %s",
			sidecar.Mesh, seconds(sidecar.Lives), seconds(lastAnswer))
	case sidecar.Lives < a.pods.PreStop:
		r.Warning = true
		r.Text = fmt.Sprintf("the %s sidecar ends %s after a deletion, so the pod has no network for the rest "+
			"of its preStop hook of %s", sidecar.Mesh, seconds(sidecar.Lives), seconds(a.pods.PreStop))
	default:
		return
	}
	a.add(r)
	a.Needs.Sidecar = sidecar.Remedy
}

func (a *assessor) assessIdle() {
	idle := a.pods.IdleTimeout
	if idle == 0 || idle > a.path.PoolIdle {
		return
	}
	r := Reason{
		Cause: cause.IdleTimeoutTooShort, Warning: a.path.PoolIdleGuessed || a.path.Retry.Unsent,
		Text: fmt.Sprintf("the server closes an idle connection after %s, and %s reuses one for %s",
			seconds(idle), a.path.pooler(), seconds(a.path.PoolIdle)),
	}
	if a.path.PoolIdleGuessed {
		r.Text += ", by a guess"
	}
	a.addRetried(r, a.path.Retry.RepeatsBrokenReused)
	a.Needs.KeepAlive = a.path.KeepAlive()
}

// pooler names the proxy whose connections reach the server.
func (p Path) pooler() string {
	if p.Sidecar.Mesh != "" {
		return "the " + p.Sidecar.Mesh + " sidecar"
	}
	return p.Name
}
