package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

const longGrace = 120

// delaysOwnShutdown matches settings by which a server keeps serving for a while after the stop signal.
var delaysOwnShutdown = regexp.MustCompile(`(?i)(shutdown|termination|term|drain)[-_.]?(delay|wait)|lame[-_]?duck`)

func (l *linter) checkShutdown(c *container) {
	if c.oneShot {
		return
	}
	hook, grace := c.preStopDelay(), c.of.GraceSeconds()
	hookAt := c.at.Child("lifecycle", "preStop")
	if hook.likely > 0 && grace-hook.likely <= 2 {
		at := hookAt.Child("sleep")
		if c.preStop().Sleep == nil {
			at = hookAt.Child("exec")
		}
		l.add(errorOnlyIf(hook.certain > grace, cause.PreStopUsesGrace), c.of.Node, at,
			fmt.Sprintf("preStop sleeps %d s of a grace period of %d s, "+
				"so %s gets the stop signal at %d s and SIGKILL 2 s later",
				hook.likely, grace, c.Name, min(hook.likely, grace)),
			fmt.Sprintf("raise terminationGracePeriodSeconds to %d, or shorten the sleep", hook.likely+30))
	}
	if request := c.unawaitedStop(); request != "" {
		l.add(cause.PreStopDoesNotWait, c.of.Node, hookAt,
			fmt.Sprintf("%q returns at once, so the stop signal follows 0 s later and can cut the requests in flight",
				request), generalRemedy)
	}
	if live := c.LivenessProbe; live != nil && live.TerminationGracePeriodSeconds == nil && grace >= longGrace {
		l.add(cause.GraceDelaysRestart, c.of.Node, c.at.Child("livenessProbe"),
			fmt.Sprintf("a hung container does not act on the stop signal, "+
				"so after liveness fails it stays down for the pod's whole grace period of %d s", grace), generalRemedy)
	}
	l.checkPID1(c)
}

func (c *container) delaysOwnShutdown() bool {
	settings := slices.Concat(c.Command, c.Args)
	for _, variable := range c.Env {
		settings = append(settings, variable.Name)
	}
	return slices.ContainsFunc(settings, delaysOwnShutdown.MatchString)
}

var lameDuck = regexp.MustCompile(`(?m)^\s*lameduck +[1-9]`)

// configDelaysShutdown looks for CoreDNS's setting in the ConfigMaps that the pod mounts.
func (l *linter) configDelaysShutdown(c *container) bool {
	return slices.ContainsFunc(c.of.Pod.Volumes, func(volume corev1.Volume) bool {
		return volume.ConfigMap != nil && slices.ContainsFunc(l.Nodes, func(n *graph.Node) bool {
			config, ok := n.Object.(*corev1.ConfigMap)
			return ok && config.Name == volume.ConfigMap.Name && c.of.SharesNamespace(n) &&
				lameDuck.MatchString(config.Data["Corefile"])
		})
	})
}

var asksToStop = regexp.MustCompile(`^(\S*/)?((nginx|openresty) .*-s quit|(apachectl|apache2ctl|httpd) .*graceful-stop|(kill|pkill|killall) |(curl|wget) .*/(quitquitquit|drain_listeners|healthcheck/fail|actuator/shutdown))`)

// unawaitedStop returns the preStop hook's last command, if that only asks for a stop.
func (c *container) unawaitedStop() string {
	hook := c.preStop()
	if hook == nil || hook.Exec == nil {
		return ""
	}
	steps := slices.DeleteFunc(stepsOf(hook.Exec.Command), func(s step) bool {
		return !s.nested && slices.Contains([]string{"true", "echo", "exit"}, s.program())
	})
	if len(steps) == 0 || steps[len(steps)-1].nested {
		return ""
	}
	last := strings.Join(steps[len(steps)-1].words, " ")
	if asksToStop.MatchString(last) && !strings.Contains(last, "--wait") {
		return last
	}
	return ""
}

// commandOf returns a container's command line, as far as it is known, and the field that sets it (ENV-3).
func (l *linter) commandOf(c *container) ([]string, *field.Path) {
	if len(c.Command) > 0 {
		return slices.Concat(c.Command, c.Args), c.at.Child("command")
	}
	image, _ := l.imageOf(c)
	if len(c.Args) > 0 {
		return slices.Concat(image.Entrypoint, c.Args), c.at.Child("args")
	}
	return slices.Concat(image.Entrypoint, image.Cmd), c.at.Child("image")
}
