package lint

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

func ordinaryContainersOf(w *graph.Workload) []*container {
	return containersOf(w)[len(w.Pod.InitContainers):]
}

// checkUnevenHooks looks for a container that is told to stop while another still waits in its preStop hook.
func (l *linter) checkUnevenHooks(w *graph.Workload) {
	all := ordinaryContainersOf(w)
	i := slices.IndexFunc(all, func(c *container) bool {
		hook := c.preStopDelay()
		return hook.likely > 0 || !hook.exact
	})
	if i < 0 || !w.KeepsRunning() {
		return
	}
	waiting := all[i]
	for _, c := range all {
		// One that a Service leads to is reported for its missing delay.
		if c.preStop() != nil || c.delaysOwnShutdown() || c.service() != nil {
			continue
		}
		servesItself := waiting.service() != nil && !waiting.isProxy()
		isApplication := c == all[0] && !servesItself
		needed := isApplication || c.seemsInRequestPath()
		remedy := fmt.Sprintf("give %s a preStop sleep that lasts until %s has stopped", c.Name, waiting.Name)
		if !isApplication {
			remedy += ", or make it a native sidecar (an init container with restartPolicy: Always)"
		}
		l.add(infoIf(!needed, cause.SiblingExitedFirst), w.Node, c.at.Child("lifecycle", "preStop"),
			fmt.Sprintf("%s gets the stop signal at once, while %s goes on working through its preStop hook, "+
				"so whatever needs %[1]s in that time fails", c.Name, waiting.Name), remedy)
	}
}

var proxyName = regexp.MustCompile(`proxy|envoy|nginx|traefik|caddy|varnish|fpm|bouncer|tunnel`)

func (c *container) isProxy() bool { return proxyName.MatchString(c.Name + " " + path.Base(c.Image)) }

func (c *container) seemsInRequestPath() bool {
	if role.NamesMetrics(c.Name) {
		return false
	}
	serves := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return !role.NamesMetrics(p.Name) })
	return serves || c.isProxy() || c.store() != ""
}

var (
	endlessScript = regexp.MustCompile(`\bwhile +(true|:|sleep [\d.]+\w?) *[;\n]|\bsleep +inf|\btail +-[fF]\b`)
	endlessImage  = regexp.MustCompile(`^(cloud-?sql-proxy|gce-proxy|alloydb-auth-proxy|envoy|proxyv2|oauth2-proxy|` +
		`nginx|haproxy|fluent-?bit|fluentd|filebeat|promtail|jaeger-agent|opentelemetry-collector[\w-]*)([:@]|$)`)
	endsHelper = regexp.MustCompile(`quitquitquit|/shutdown\b|\b(p?kill|killall|scuttle|linkerd-await)\b`)
)

// NeverEnds reports whether a container's command or image shows that it runs until it is stopped.
func NeverEnds(c *corev1.Container) bool {
	argv := slices.Concat(c.Command, c.Args)
	steps := stepsOf(argv)
	if _, script, isScript := scriptOf(argv); isScript {
		mayLeave := slices.ContainsFunc(steps, func(s step) bool {
			return s.background || slices.Contains([]string{"break", "exit", "kill", "timeout"}, s.program())
		})
		return endlessScript.MatchString(script) && !mayLeave
	}
	if len(c.Command) == 0 {
		isServer := len(c.Args) == 0 && role.StoreRunBy(c) != "" // with arguments, the image may run a client
		return isServer || endlessImage.MatchString(path.Base(c.Image))
	}
	program := strings.ReplaceAll(path.Base(c.Command[0]), "_", "-")
	return endlessImage.MatchString(program) || endlessScript.MatchString(strings.Join(argv, " "))
}

func (l *linter) checkJobEnds(w *graph.Workload) {
	all := ordinaryContainersOf(w)
	works := func(c *container) bool { return !NeverEnds(c.Container) }
	stopsOthers := func(c *container) bool {
		return works(c) && slices.ContainsFunc(slices.Concat(c.Command, c.Args), endsHelper.MatchString)
	}
	i := slices.IndexFunc(all, works)
	if !w.IsJob() || i < 0 || slices.ContainsFunc(all, stopsOthers) {
		return
	}
	for _, c := range all {
		if !works(c) {
			l.add(cause.JobHeldOpen, w.Node, c.at,
				fmt.Sprintf("%s seems to run until it is stopped, so the Job stays active after %s has finished",
					c.Name, all[i].Name), generalRemedy)
		}
	}
}
