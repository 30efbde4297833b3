package fix

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// fixer makes the change that one finding calls for.
type fixer struct {
	*Trial
	facts   Facts
	problem problem
	sighting

	document  int
	target    *workload.Workload // defaulted
	container *corev1.Container
	// letsSignalKill marks the edits that are made from now on.
	letsSignalKill bool
}

// Answer makes the changes that a report's findings call for. Each problem is handled once.
func (t *Trial) Answer(r *report.Report, facts Facts) error {
	// A sleep seldom saves requests in flight, so a problem that it does solve gets the credit for it.
	inFlight := func(p problem) bool { return p.id == diagnose.CutInFlight }
	if err := t.answer(r, facts, func(p problem) bool { return !inFlight(p) }); err != nil {
		return err
	}
	return t.answer(r, facts, inFlight)
}

func (t *Trial) answer(r *report.Report, facts Facts, wanted func(problem) bool) error {
	answered := map[problem]bool{}
	for p, finding := range problems(r) {
		if answered[p] || !wanted(p) {
			continue
		}
		answered[p] = true
		f := &fixer{Trial: t, facts: facts, problem: p, sighting: finding}
		if !f.find(cmp.Or(finding.Container, facts.Container)) {
			continue
		}
		if err := f.fix(); err != nil {
			return err
		}
	}
	return nil
}

func (f *fixer) find(container string) bool {
	for i := range f.Files.Documents {
		if w := workload.Of(f.Files.Documents[i].Defaulted()); w != nil && w.Ref == f.facts.Target {
			f.document, f.target = i, w
			for c := range kube.Containers(&w.Template.Spec) {
				if c.Name == container {
					f.container = c
				}
			}
		}
	}
	return f.container != nil
}

// released returns the target as the files given with --to have it, or nil.
func (f *fixer) released() *manifest.Document {
	if f.facts.Release == nil {
		return nil
	}
	for i := range f.facts.Release.Documents {
		if document := &f.facts.Release.Documents[i]; sameObject(document, &f.Files.Documents[f.document]) {
			return document
		}
	}
	return nil
}

func (f *fixer) fix() error {
	switch f.ID {
	case diagnose.StoppedWhileRouted, diagnose.CutInFlight:
		return f.sleepBeforeStop(false)
	case diagnose.PreStopFailed:
		return f.sleepBeforeStop(true)
	case diagnose.GraceTooShort:
		grace := f.grace()
		return f.setGrace(max(2*grace, grace+20))
	case diagnose.SignalIgnored:
		return f.endIgnoredSignal()
	case diagnose.WorkDropped:
		if needed := int64(f.NeedsGrace.Seconds()); needed > f.grace() {
			return f.setGrace(needed)
		}
		return nil
	case diagnose.NotReadyWhenRouted:
		if f.facts.ThroughCaller {
			return nil // what the caller asks of it is not known
		}
		return f.probeLikeTheLoad("readinessProbe", f.container.ReadinessProbe, "periodSeconds: 2\n")
	case diagnose.HangUnnoticed:
		if err := f.probeForAnswer("readinessProbe", f.container.ReadinessProbe, "periodSeconds: 2\n"); err != nil {
			return err
		}
		return f.probeForAnswer("livenessProbe", f.container.LivenessProbe, "periodSeconds: 5\n")
	case diagnose.LivenessCascade:
		return f.detachLiveness()
	case diagnose.LivenessTooTight:
		return f.loosenLiveness()
	case diagnose.KilledDuringStartup, diagnose.GRPCNeverConnected: // the drill of the change shows which it was
		return f.allowForStartup()
	case diagnose.NoReadyPods:
		return f.keepCapacity()
	case diagnose.CapacityLost:
		return errors.Join(f.leaveReplicasToAutoscaler(), f.keepCapacity())
	case diagnose.SignalNotForwarded:
		return f.runChildDirectly()
	case diagnose.SiblingExitedFirst:
		if f.sighting.Container == "" {
			return f.keepMeshSidecar()
		}
		return f.keepSibling()
	case diagnose.RoutedTooLate:
		return f.awaitPath()
	case diagnose.EvictionBlocked:
		return f.fixDisruptionBudget()
	default: // only a change to the application can fix it
		return nil
	}
}

func nest(body string, keys ...string) string {
	for _, key := range slices.Backward(keys) {
		body = key + ":\n" + indent(body, "  ")
	}
	return body
}

func indent(text, by string) string {
	return by + strings.Join(slices.Collect(strings.Lines(text)), by)
}

func (f *fixer) patchPod(body, description string) error {
	return f.patch(f.Files.TemplateOf(f.document), nest(body, "spec", "template", "spec"), description)
}

// patch changes a document or, if document is negative, adds one.
func (f *fixer) patch(document int, yaml, description string) error {
	return f.add(edit{
		document: document, beside: f.document, yaml: yaml, description: description,
		problem: f.problem, letsSignalKill: f.letsSignalKill,
	})
}

// withhold records why the usual change is not safe here, and what to do instead.
func (f *fixer) withhold(format string, args ...any) {
	f.withheld[f.problem] = fmt.Sprintf(format, args...)
}

func (f *fixer) patchContainer(body, description string) error {
	list := "initContainers"
	if slices.ContainsFunc(f.target.Template.Spec.Containers, named(f.container.Name)) {
		list = "containers"
	}
	return f.patchPod(fmt.Sprintf("%s:\n- name: %q\n%s", list, f.container.Name, indent(body, "  ")), description)
}

func named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

func (f *fixer) grace() int64 {
	return ptr.Deref(f.target.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

func (f *fixer) setGrace(seconds int64) error {
	return f.patchPod(fmt.Sprintf("terminationGracePeriodSeconds: %d\n", seconds),
		fmt.Sprintf("a grace period of %d s", seconds))
}

// tryLongerGrace raises a short grace period, since a slow, silent shutdown looks like an ignored signal.
func (f *fixer) tryLongerGrace() error {
	grace := f.grace()
	if grace >= corev1.DefaultTerminationGracePeriodSeconds {
		return nil
	}
	return f.setGrace(max(2*grace, grace+10))
}

// preStop returns a container's hook, which is empty if it has none.
func preStop(c *corev1.Container) corev1.LifecycleHandler {
	return ptr.Deref(ptr.Deref(c.Lifecycle, corev1.Lifecycle{}).PreStop, corev1.LifecycleHandler{})
}

var onlySleeps = regexp.MustCompile(`^((/usr)?(/bin/)?(ba|a)?sh -c )?(/usr)?(/bin/)?sleep [\d.]+s?$`)

func (f *fixer) sleepBeforeStop(hookFailed bool) error {
	lag := max(f.facts.slowestDrop(), cause.CoveredLag)
	if survives := f.scenario.SurvivesLag; survives != nil && survives.Duration() > lag && !hookFailed {
		return nil
	}
	seconds := int64(cause.PreStopFor(lag).Seconds())
	return f.sleepFor(seconds, fmt.Sprintf("an endpoint lag of %g s", lag.Seconds()), hookFailed)
}

func (f *fixer) sleepFor(seconds int64, covers string, hookFailed bool) error {
	hook := preStop(f.container)
	body := fmt.Sprintf("sleep: {seconds: %d}\nexec: null\nhttpGet: null\ntcpSocket: null\n", seconds)
	switch {
	case hook.Sleep != nil && hook.Sleep.Seconds >= seconds, hook.HTTPGet != nil && !hookFailed:
		return nil
	case hook.Exec != nil && !hookFailed && !onlySleeps.MatchString(strings.Join(hook.Exec.Command, " ")):
		// The hook does work of its own, so the sleep goes in front of it.
		script := fmt.Sprintf(`sleep %d; exec "$@"`, seconds)
		if slices.Contains(hook.Exec.Command, script) {
			return nil
		}
		command, err := json.Marshal(slices.Concat([]string{"sh", "-c", script, "sh"}, hook.Exec.Command))
		if err != nil {
			return err
		}
		body = fmt.Sprintf("exec:\n  command: %s\n", command)
	}
	before := len(f.edits)
	const shutdown = 10 // seconds that the application should be left after the sleep
	if grace := f.grace(); grace < seconds+shutdown {
		// The application keeps the time that it had after its old sleep.
		slept := ptr.Deref(hook.Sleep, corev1.SleepAction{}).Seconds
		if err := f.setGrace(seconds + max(grace-slept, min(grace, shutdown))); err != nil {
			return err
		}
	}
	err := f.patchContainer(nest(body, "lifecycle", "preStop"),
		fmt.Sprintf("a preStop sleep of %d s, which covers %s", seconds, covers))
	if len(f.edits) > before {
		f.Lag = max(f.facts.Lag, cause.CoveredLag)
	}
	return err
}
