package runtimetest

import (
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// worker handles SIGTERM, and goes on running after it.
const worker = `busybox sh -c 'trap : TERM INT; echo up; while :; do sleep 1 & wait; done'`

var signalCases = map[string]func(*testing.T, *Pod){
	"a child that never got the stop signal is named": func(t *testing.T, p *Pod) {
		exits, deaf := p.launch(p.Spec(`trap 'exit 0' TERM; `+worker+` & wait`)), p.launch(p.Spec(worker+"; echo done"))
		must(t, p.Signal(t.Context(), exits, syscall.SIGTERM))
		must(t, p.Signal(t.Context(), deaf, syscall.SIGTERM))
		must(t, p.Signal(t.Context(), deaf, syscall.SIGKILL))
		for code, exit := range map[int]runtime.Exit{0: p.wait(exits), 137: p.wait(deaf)} {
			equal(t, "exit code", exit.Code, code)
			if exit.Unsignalled == nil {
				t.Fatalf("no child is named after exit code %d", code)
			}
			contains(t, "the child's command", strings.Join(exit.Unsignalled.Command, " "), "sh -c trap : TERM")
		}
	},

	"a child that PID 1 does not wait for is named": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(`trap 'kill $!; exit 0' TERM; ` + worker + ` & wait`))
		must(t, p.Signal(t.Context(), id, syscall.SIGTERM))
		if killed := p.wait(id).Killed; killed == nil || !killed.Draining {
			t.Errorf("the killed child is %+v", killed)
		}
	},

	"a child that is waited for, a sleep and a tail are not named": func(t *testing.T, p *Pod) {
		for _, script := range []string{
			`trap 'kill $!; wait; exit 0' TERM; ` + strings.Replace(worker, "trap :", "trap exit", 1) + ` & wait`,
			`trap 'exit 0' TERM; tail -f /dev/null & sleep 1000 & echo up; wait`,
		} {
			id := p.launch(p.Spec(script))
			must(t, p.Signal(t.Context(), id, syscall.SIGTERM))
			if exit := p.wait(id); exit.Killed != nil || exit.Unsignalled != nil {
				t.Errorf("%s: got %+v and %+v", script, exit.Killed, exit.Unsignalled)
			}
		}
	},

	"a parent that forwards, or has only helpers, is not blamed": func(t *testing.T, p *Pod) {
		for _, script := range []string{
			`trap 'kill $!; exit 0' TERM; ` + worker + ` & wait`,
			`trap 'kill -INT $!; sleep 0.1; exit 0' TERM; set -m; ` + worker + ` & wait`,
			`trap 'exit 0' TERM; echo up; while :; do sleep 1000 & wait; done`,
		} {
			id := p.launch(p.Spec(script))
			must(t, p.Signal(t.Context(), id, syscall.SIGTERM))
			if exit := p.wait(id); exit.Unsignalled != nil || exit.Code != 0 {
				t.Errorf("%s: exit code %d, with the child %v", script, exit.Code, exit.Unsignalled)
			}
		}
	},
}
