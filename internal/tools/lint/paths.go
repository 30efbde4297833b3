package lint

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Behind is a path by which a workload gets its traffic, and what was assumed of it.
type Behind struct {
	Object    string               `json:"object"`
	Namespace string               `json:"namespace,omitempty"`
	File      string               `json:"file,omitempty"`
	Line      int                  `json:"line,omitempty"`
	Service   string               `json:"service"`
	Path      string               `json:"path"`
	Why       string               `json:"why"`
	Checked   bool                 `json:"checked"`
	Figures   []trafficpath.Figure `json:"figures"`
	Notes     []string             `json:"notes,omitempty"`
}

// route is a path to one of a workload's Services.
type route struct {
	trafficpath.Path
	service *graph.Service
}

// sender names what sends a pod its traffic.
func (r route) sender() string {
	if r.Name == trafficpath.KubeProxy {
		return r.service.Name()
	}
	return r.Name
}

// routesTo chooses a workload's paths, and reports those that are not plain kube-proxy.
func (l *linter) routesTo(w *graph.Workload) (routes []route) {
	if l.midApply || !w.KeepsRunning() { // no finding about a path is an error
		return nil
	}
	behind, assume := l.options.Behind, l.options.Assume
	if l.options.PathsFor != nil {
		behind, assume = l.options.PathsFor(w.Name())
	}
	for _, s := range w.Services {
		if s.Spec.PublishNotReadyAddresses {
			continue
		}
		paths, err := trafficpath.Choose(l.Graph, w, s, behind, assume)
		if err != nil {
			panic(err) // Options says that both were checked
		}
		for _, p := range paths {
			routes = append(routes, route{p, s})
			if p.Name == trafficpath.KubeProxy && len(p.Notes) == 0 {
				continue
			}
			behind := Behind{
				Object: w.Name(), Namespace: w.Object.GetNamespace(), Service: s.Name(),
				Path: p.Name, Why: p.Why, Checked: p.Checked, Figures: p.Figures(), Notes: p.Notes,
			}
			if w.Doc != nil {
				behind.File, behind.Line = w.Doc.File, w.Doc.Line
			}
			l.report.Paths = append(l.report.Paths, behind)
		}
	}
	return routes
}

// failure is a reason why requests fail on a route.
type failure struct {
	route
	reason trafficpath.Reason
	needs  trafficpath.Needs
}

// worstFailure finds the route on which a cause needs the most, so that one remedy serves every route.
func worstFailure(
	routes []route, pods trafficpath.Pods, c cause.Cause, need func(failure) time.Duration,
) (failure, bool) {
	var failures []failure
	for _, r := range routes {
		assessment := r.Assess(pods)
		if reason, found := assessment.Reason(c); found {
			failures = append(failures, failure{r, reason, assessment.Needs})
		}
	}
	if len(failures) == 0 {
		return failure{}, false
	}
	return slices.MaxFunc(failures, func(a, b failure) int { return cmp.Compare(need(a), need(b)) }), true
}

func inSeconds[N int | int32](n N) time.Duration { return time.Duration(n) * time.Second }

// pods is what the manifests show. Requests are taken to be POSTs, which paths repeat the least.
func (c *container) pods() trafficpath.Pods {
	pods := trafficpath.Pods{
		PreStop: inSeconds(c.preStopDelay().likely), Grace: inSeconds(c.of.GraceSeconds()),
		MinReady: inSeconds(c.of.MinReadySeconds()), Method: http.MethodPost, HasBody: true,
	}
	for _, p := range c.probes() {
		if p.kind != "liveness" {
			pods.Startup = max(pods.Startup, inSeconds(p.InitialDelaySeconds))
		}
	}
	if r := rolloutOf(c.of); r != nil {
		pods.Replicas, pods.Surge, pods.Unavailable = r.Replicas, r.MostPods-r.Replicas, r.Replicas-r.FewestAvailable
	}
	return pods
}

func (l *linter) checkPaths(w *graph.Workload) {
	all, first := l.routesTo(w), true
	for _, c := range containersOf(w) {
		routes := slices.DeleteFunc(slices.Clone(all), func(r route) bool { return !c.serves(r.service) })
		if len(routes) == 0 {
			continue
		}
		l.checkPreStop(c, routes)
		l.checkKeepAlive(c, routes)
		if first { // these are about the whole pod
			l.checkRoutedInTime(c, all)
			l.checkSidecar(c, all)
		}
		first = false
	}
}

func (l *linter) checkPreStop(c *container, routes []route) {
	pods, rule := c.pods(), cause.StoppedWhileRouted
	f, found := worstFailure(routes, pods, rule, func(f failure) time.Duration { return f.DropLag })
	if !found {
		return
	}
	message := fmt.Sprintf("%s gets the stop signal %g s after a deletion, while %s can go on sending it %s "+
		"for %g s or more", c.Name, pods.PreStop.Seconds(), f.sender(), f.sends(), f.DropLag.Seconds())
	if f.reason.HiddenForGET {
		message += "; its retries can hide that for a GET, but not for a POST"
	}
	if !c.preStopDelay().exact || c.delaysOwnShutdown() || l.configDelaysShutdown(c) {
		// The pod waits for a time that cannot be read here. That is likely to cover a short lag, but no long one.
		switch {
		case f.DropLag <= cause.CoveredLag:
			return
		case pods.Grace >= f.DropLag:
			rule.Severity = cause.Info
			message = fmt.Sprintf("%s seems to delay its own stop, which must last for the %g s in which %s "+
				"can go on sending it %s", c.Name, f.DropLag.Seconds(), f.sender(), f.sends())
		default:
			message = fmt.Sprintf("%s is killed %g s after a deletion, while %s can go on sending it %s for %g s",
				c.Name, pods.Grace.Seconds(), f.sender(), f.sends(), f.DropLag.Seconds())
		}
	}
	sleep := f.needs.PreStop.Seconds()
	remedy := fmt.Sprintf("add lifecycle: {preStop: {sleep: {seconds: %g}}}", sleep)
	if c.preStop() != nil {
		remedy = fmt.Sprintf("make the preStop hook sleep for %g s before anything else", sleep)
	}
	if f.needs.Grace > 0 {
		remedy += fmt.Sprintf(", and raise terminationGracePeriodSeconds to %g", f.needs.Grace.Seconds())
	}
	moot := l.whyHandoverIsMoot(c)
	l.add(infoIf(moot != "", rule), c.of.Node, c.at.Child("lifecycle", "preStop"), message+mattersLittle(moot), remedy)
}

func (r route) sends() string {
	if r.PerRequest {
		return "requests"
	}
	return "new connections"
}

func (l *linter) checkKeepAlive(c *container, routes []route) {
	if !slices.ContainsFunc(routes, func(r route) bool { return r.PoolIdle > 0 }) {
		return
	}
	hints := trafficpath.HintsOf(c.Container)
	hints.Command, _ = l.commandOf(c)
	idle, known := hints.Idle()
	if !known {
		return
	}
	pods, rule := c.pods(), cause.IdleTimeoutTooShort
	pods.IdleTimeout = idle.Timeout
	f, found := worstFailure(routes, pods, rule, func(f failure) time.Duration { return f.needs.KeepAlive })
	if !found {
		return
	}
	message := fmt.Sprintf("%s runs %s: %s", c.Name, idle.Server, f.reason.Text)
	if !idle.Sure {
		message = fmt.Sprintf("%s seems to run %s: unless its default is changed, %s",
			c.Name, idle.Server, f.reason.Text)
	}
	if !idle.Sure || f.reason.Warning {
		rule.Severity = cause.Info
	}
	l.add(rule, c.of.Node, c.at, message, trafficpath.KeepAliveAdvice(hints, idle.Timeout, f.needs.KeepAlive))
}

func (l *linter) checkRoutedInTime(c *container, routes []route) {
	rule := cause.RoutedTooLate
	f, found := worstFailure(routes, c.pods(), rule, func(f failure) time.Duration { return f.needs.MinReady })
	if !found {
		return
	}
	message := f.reason.Text
	remedy := fmt.Sprintf("set minReadySeconds: %g", f.needs.MinReady.Seconds())
	if f.needs.Gate != "" {
		remedy = f.needs.Gate + ", or " + remedy
	}
	if f.Gate.Guessed {
		rule.Severity = cause.Info
		message = "unless the Namespace turns the readiness gate on, " + message
	}
	l.add(rule, c.of.Node, specPath.Child("minReadySeconds"), message, remedy)
}

func (l *linter) checkSidecar(c *container, routes []route) {
	rule := cause.SiblingExitedFirst
	f, found := worstFailure(routes, c.pods(), rule, func(f failure) time.Duration { return f.DropLag })
	if !found {
		return
	}
	at := field.NewPath("metadata")
	if template, path := kube.PodTemplate(c.of.Object); template != nil {
		at = path.Child("metadata")
	}
	l.add(rule, c.of.Node, at.Child("annotations"), f.reason.Text, f.needs.Sidecar)
}
