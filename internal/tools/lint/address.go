package lint

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// bindsLoopback knows only some servers, since to most programs --host names another machine.
var (
	bindsLoopback = regexp.MustCompile(`(?:^|[ /])(uvicorn|gunicorn|hypercorn|daphne|flask|rails|puma) ` +
		`(?:.* )?(?:--host|--bind|--binding|-b)[= ](?:tcp://)?(127\.0\.0\.1|localhost)\b`)
	bindsAll = regexp.MustCompile(`0\.0\.0\.0|\[::\]|[= ]:\d`)
)

// checkListenAddress looks for a server on loopback, with no other container to pass connections on to it.
func (l *linter) checkListenAddress(c *container) {
	service := c.service()
	if service == nil {
		return
	}
	for _, other := range containersOf(c.of) {
		if !other.oneShot && other.Name != c.Name {
			return
		}
	}
	argv, at := l.commandOf(c)
	steps := stepsOf(argv)
	if len(steps) == 0 {
		return
	}
	for _, s := range steps {
		if s.background || s.program() == "nginx" { // a proxy may run beside it
			return
		}
	}
	command := strings.Join(steps[len(steps)-1].words, " ")
	if match := bindsLoopback.FindStringSubmatch(command); match != nil && !bindsAll.MatchString(command) {
		l.add(cause.ProbeWrongAddress, c.of.Node, at,
			fmt.Sprintf("%s listens on %s, so it refuses every connection to the pod's address, "+
				"from %s or from a probe", match[1], match[2], service.Name()), "have it listen on 0.0.0.0")
	}
}
