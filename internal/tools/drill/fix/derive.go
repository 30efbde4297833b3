package fix

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// leastLag is the endpoint lag that a preStop sleep is made to cover, however quick this cluster is.
const leastLag = 5 * time.Second

// mender answers one finding.
type mender struct {
	*Trial
	facts    Facts
	scenario report.Scenario

	document  int
	target    *workload.Workload // defaulted
	container *corev1.Container
}

// Answer makes the changes that a report's findings call for. Each cause is answered once.
func (t *Trial) Answer(r *report.Report, facts Facts) error {
	answered := map[string]bool{}
	for _, scenario := range r.Scenarios {
		for _, finding := range scenario.Findings {
			cause := string(finding.ID) + "/" + finding.Container
			if finding.ID == diagnose.NoReadyPods {
				cause += string(scenario.Name)
			}
			if finding.Severity != diagnose.Error || answered[cause] {
				continue
			}
			answered[cause] = true
			m := &mender{Trial: t, facts: facts, scenario: scenario}
			if !m.find(cmp.Or(finding.Container, facts.Container)) {
				continue
			}
			if err := m.answer(finding.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mender) find(container string) bool {
	for i := range m.Files.Documents {
		if w := workload.Of(m.Files.Documents[i].Defaulted()); w != nil && w.Ref == m.facts.Target {
			m.document, m.target = i, w
			for c := range kube.Containers(&w.Template.Spec) {
				if c.Name == container {
					m.container = c
				}
			}
		}
	}
	return m.container != nil
}

func (m *mender) answer(id diagnose.ID) error {
	switch id {
	case diagnose.StoppedWhileRouted, diagnose.CutInFlight:
		return m.sleepBeforeStop(false)
	case diagnose.PreStopFailed:
		return m.sleepBeforeStop(true)
	case diagnose.GraceTooShort:
		grace := m.grace()
		return m.setGrace(max(2*grace, grace+20))
	case diagnose.SignalIgnored:
		return m.tryPatience()
	case diagnose.NotReadyWhenRouted:
		return m.probeLikeTheLoad("readinessProbe", m.container.ReadinessProbe, "periodSeconds: 2\n")
	case diagnose.HangUnnoticed:
		if err := m.probeForAnswer("readinessProbe", m.container.ReadinessProbe, "periodSeconds: 2\n"); err != nil {
			return err
		}
		return m.probeForAnswer("livenessProbe", m.container.LivenessProbe, "periodSeconds: 5\n")
	case diagnose.LivenessCascade:
		return m.containLiveness()
	case diagnose.LivenessTooTight:
		return m.loosenLiveness()
	case diagnose.KilledDuringStartup:
		return m.allowForStartup()
	case diagnose.NoReadyPods:
		if m.scenario.Name == diagnose.Evict {
			return m.budget()
		}
		return m.surgeFirst()
	case diagnose.EvictionBlocked:
		return m.budget()
	default: // only the application can mend it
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
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(by + line)
	}
	return out.String()
}

func (m *mender) patchPod(body, description string) error {
	return m.make(edit{m.document, nest(body, "spec", "template", "spec")}, description)
}

func (m *mender) patchContainer(body, description string) error {
	list := "initContainers"
	if slices.ContainsFunc(m.target.Template.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == m.container.Name
	}) {
		list = "containers"
	}
	return m.patchPod(fmt.Sprintf("%s:\n- name: %q\n%s", list, m.container.Name, indent(body, "  ")), description)
}

func (m *mender) grace() int64 {
	return ptr.Deref(m.target.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

func (m *mender) setGrace(seconds int64) error {
	return m.patchPod(fmt.Sprintf("terminationGracePeriodSeconds: %d\n", seconds),
		fmt.Sprintf("a grace period of %d s", seconds))
}

// tryPatience lengthens a short grace period, once:
// a process that stops slowly and in silence looks like one that is deaf.
func (m *mender) tryPatience() error {
	grace := m.grace()
	if m.triedPatience || grace >= corev1.DefaultTerminationGracePeriodSeconds {
		return nil
	}
	m.triedPatience = true
	return m.setGrace(max(2*grace, grace+10))
}

var onlySleeps = regexp.MustCompile(`^((/usr)?(/bin/)?(ba|a)?sh -c )?(/usr)?(/bin/)?sleep [\d.]+s?$`)

func (m *mender) sleepBeforeStop(hookFailed bool) error {
	lag := max(m.facts.Lag, leastLag)
	if survives := m.scenario.SurvivesLag; survives != nil && survives.Duration() > lag && !hookFailed {
		return nil
	}
	seconds := int64(math.Ceil(lag.Seconds())) + 1
	hook := &corev1.LifecycleHandler{}
	if m.container.Lifecycle != nil && m.container.Lifecycle.PreStop != nil {
		hook = m.container.Lifecycle.PreStop
	}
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
	m.Lag = lag
	const shutdown = 10 // seconds that the application should be left after the sleep
	if grace := m.grace(); grace < seconds+shutdown {
		if err := m.setGrace(seconds + grace); err != nil {
			return err
		}
	}
	return m.patchContainer(nest(body, "lifecycle", "preStop"),
		fmt.Sprintf("a preStop sleep of %d s, which covers an endpoint lag of %g s", seconds, lag.Seconds()))
}
