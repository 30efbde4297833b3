package why

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const (
	fewestErrors = 5
	secondLook   = time.Second
	// An access log counts for this long, and its errors are current if the last is no older than errorsAreFresh.
	accessLogWindow = 5 * time.Minute
	errorsAreFresh  = time.Minute
)

type requestCount struct{ total, failed int }

// isBad reports whether at least one request in five failed.
func (n requestCount) isBad() bool { return n.failed > 0 && 5*n.failed >= n.total }

// isNearlyAll reports whether at least nine in ten failed.
func (n requestCount) isNearlyAll() bool { return 10*n.failed >= 9*n.total }

func (n requestCount) since(before requestCount) requestCount {
	return requestCount{n.total - before.total, n.failed - before.failed}
}

// whyConnectionsFail explains a ready pod that has never answered, since nothing listens where its Services lead.
func (p *pod) whyConnectionsFail() (f Finding, ok bool) {
	if p.requests.total > 0 || p.refusals.failed < fewestErrors {
		return f, false
	}
	refusesNow := p.latelyRefused.isBad()
	nothingShowsRecovery := p.latelyRefused.total == 0 && p.refusals.isNearlyAll()
	if !refusesNow && !nothingShowsRecovery {
		return f, false
	}
	f = p.finding(cause.ReadyButFailing, "The pod is ready, yet it has not been accepting its Services' connections.").
		withRemedy("Check that each Service's targetPort is a port that the pod listens on, at 0.0.0.0. " +
			"A readiness probe on that port would keep traffic away until it does.")
	f.note("Its Services have sent it %s, and %d could not be made.",
		text.Count(p.refusals.total, "connection"), p.refusals.failed)
	if !refusesNow {
		f.note("None came in the last %s. If they all came while it was starting, it may be well by now.",
			span(secondLook))
	}
	for _, service := range all[*corev1.Service](p.snapshot) {
		if !graph.Selects(service, p.Labels) {
			continue
		}
		for _, port := range service.Spec.Ports {
			f.note("Service %s leads to its port %s.", service.Name, &port.TargetPort)
		}
	}
	if len(p.Spec.Containers) == 1 {
		f.Container, f.log = p.Spec.Containers[0].Name, currentLog
	}
	return f, true
}

// whyRequestsFail explains a ready pod that answers with errors, by the proxy's counts or else by its access log.
func (p *pod) whyRequestsFail() (f Finding, ok bool) {
	enough := p.requests.failed >= fewestErrors
	failsNow := p.lately.failed > 1 && p.lately.isBad()
	counted := p.requests.isBad() || failsNow
	if enough && counted {
		f = p.finding(cause.ReadyButFailing, "The pod is ready, yet it fails requests, so it keeps its traffic.")
		f.note("Through its Services it has had %s, and gave a server error or no answer to %d.",
			text.Count(p.requests.total, "request"), p.requests.failed)
		if p.lately.total > 0 {
			f.note("In the last %s it failed %d of %d.", span(secondLook), p.lately.failed, p.lately.total)
		}
		nothingShowsRecovery := p.lately.total == 0 && p.requests.isNearlyAll()
		if !p.lately.isBad() && !nothingShowsRecovery {
			f.Past, f.Cause = true, "The pod has failed many requests. None was seen to fail just now."
		}
		if len(p.Spec.Containers) == 1 {
			f.Container, f.log = p.Spec.Containers[0].Name, currentLog
		}
		return f, true
	}
	for _, c := range p.containers() {
		logged, last := c.loggedRequests()
		if logged.failed >= fewestErrors && logged.isBad() {
			f = c.finding(cause.ReadyButFailing, c.title()+" is ready, yet its log shows requests that fail.")
			f.note("Of the last %s in its log, %d have a 5xx status, the latest %s.",
				text.Count(logged.total, "request"), logged.failed, p.ago(last))
			f.Past, f.log = p.snapshot.now.Sub(last) > errorsAreFresh, currentLog
			return f, true
		}
	}
	return f, false
}

// loggedStatus finds the status in the common log format, after a method and a path, or in a named field.
var loggedStatus = regexp.MustCompile(`(?:HTTP/[\d.]+" |\b(?:GET|HEAD|POST|PUT|PATCH|DELETE) /\S* |` +
	`(?i:\b(?:status|status_?code|response_code))"?[=:] ?"?)([1-5])\d\d\b`)

func (c *container) loggedRequests() (count requestCount, lastFailure time.Time) {
	for _, line := range c.pod.logs[logName{c.Name, currentLog}] {
		status := loggedStatus.FindStringSubmatch(line.text)
		if status == nil || c.pod.snapshot.now.Sub(line.time) > accessLogWindow || c.logsProbe(line.text) {
			continue
		}
		count.total++
		if status[1] == "5" {
			count.failed, lastFailure = count.failed+1, line.time
		}
	}
	return count, lastFailure
}

func (c *container) logsProbe(line string) bool {
	return strings.Contains(line, "kube-probe/") || slices.ContainsFunc(probeKinds, func(kind string) bool {
		spec := c.probe(kind)
		if spec == nil || spec.HTTPGet == nil || len(spec.HTTPGet.Path) < 2 {
			return false
		}
		return strings.Contains(line, spec.HTTPGet.Path+" ") || strings.Contains(line, spec.HTTPGet.Path+`"`)
	})
}
