package lint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// housekeeping are commands that lose no work when they are killed.
var housekeeping = []string{
	":", "[", "true", "test", "sleep", "echo", "printf", "date", "cat", "tail", "touch", "rm", "mkdir", "cd", "set",
}

func (l *linter) checkPID1(c *container) {
	if !c.of.KeepsRunning() {
		return
	}
	argv, at := l.commandOf(c)
	shell, _, isScript := scriptOf(argv)
	steps := slices.DeleteFunc(stepsOf(argv), func(s step) bool { return s.substituted })
	if len(steps) == 0 {
		return
	}
	bashExecs := shell == "bash" && len(steps) == 1 && !steps[0].nested // it replaces itself with a lone command
	execs := slices.ContainsFunc(steps, func(s step) bool {
		return !s.piped && slices.Contains(s.words[:min(2, len(s.words))], "exec") // a pipeline runs in subshells
	})
	traps := slices.ContainsFunc(steps, func(s step) bool { return slices.Contains(s.words, "trap") })
	runner := runnerIn(steps[len(steps)-1].words)
	if traps {
		return
	}
	if !isScript || bashExecs || execs {
		if runner != "" {
			l.add(cause.SignalNotForwarded, c.of.Node, at,
				fmt.Sprintf("%s gets the stop signal in place of the program that it starts, "+
					"which is then likely to be killed with its work unfinished", runner), generalRemedy)
		}
		return
	}
	if c.of.Pod.HostPID || ptr.Deref(c.of.Pod.ShareProcessNamespace, false) {
		return
	}
	remedy := generalRemedy
	if runner != "" {
		remedy = "end the script with exec and the server's own command, since " + runner + " is in the way too"
	}
	if steps[len(steps)-1].piped {
		remedy = "end the script with exec and the program alone, since exec in a pipeline does not replace the shell"
	}
	works := slices.ContainsFunc(steps, func(s step) bool { return !slices.Contains(housekeeping, s.program()) })
	l.add(infoIf(!works, cause.ShellAsPID1), c.of.Node, at,
		fmt.Sprintf("%s as PID 1 ignores the stop signal and does not pass it on, "+
			"so each stop can take the whole %d s and end in SIGKILL", shell, c.of.GraceSeconds()), remedy)
}

// runnerIn returns the script runner that a command starts, or "". It looks past what hands its place or its signal
// to one child. dumb-init and tini -g signal every descendant, so a runner below them does no harm.
func runnerIn(words []string) string {
	for i, word := range words {
		switch program := path.Base(word); program {
		case "exec", "env", "docker-entrypoint.sh", "tini", "--", "corepack":
		case "npm", "npx", "yarn", "yarnpkg", "pnpm", "pnpx":
			return program
		case "go":
			if slices.Index(words[i:], "run") == 1 {
				return "go run"
			}
			return ""
		default:
			if !strings.Contains(word, "=") {
				return ""
			}
		}
	}
	return ""
}
