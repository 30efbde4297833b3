package runtimetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

var execCases = map[string]func(*testing.T, *Pod){
	"exec has the container's world and its own streams": func(t *testing.T, p *Pod) {
		spec := p.Spec("echo inside >/tmp/mark; " + idle)
		spec.Env, spec.WorkingDir = []string{"COLOUR=red"}, "/tmp"
		var stdout, stderr strings.Builder
		code, err := p.Exec(limited(t), p.launch(spec), runtime.ExecSpec{
			Argv:    shell("cat - mark; echo $COLOUR $(uname -n) >&2; exit 9"),
			Streams: runtime.Streams{Stdin: strings.NewReader("typed\n"), Stdout: &stdout, Stderr: &stderr},
		})
		must(t, err)
		equal(t, "exit", code, 9)
		equal(t, "stdout", stdout.String(), "typed\ninside\n")
		equal(t, "stderr", stderr.String(), "red tester\n")
	},

	"exec carries megabytes both ways": func(t *testing.T, p *Pod) {
		sent := strings.Repeat("0123456789abcde\n", 1<<18)
		var received strings.Builder
		_, err := p.Exec(limited(t), p.launch(p.Spec(idle)), runtime.ExecSpec{
			Argv: shell("cat"), Streams: runtime.Streams{Stdin: strings.NewReader(sent), Stdout: &received},
		})
		must(t, err)
		equal(t, "it came back whole", received.String() == sent, true)
	},

	"EXEC-1 a missing program is an error": func(t *testing.T, p *Pod) {
		_, err := p.Exec(limited(t), p.launch(p.Spec(idle)), runtime.ExecSpec{Argv: []string{"/bin/absent"}})
		if _, ok := errors.AsType[*runtime.StartError](err); !ok {
			t.Fatalf("got %v, want a StartError", err)
		}
		contains(t, "error", err.Error(), `exec: "/bin/absent": stat /bin/absent: no such file or directory`)
	},

	"EXEC-1 cancelling leaves no process or zombie": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(idle))
		ctx, cancel := context.WithCancel(t.Context())
		var output transcript
		done := make(chan error)
		go func() {
			_, err := p.Exec(ctx, id, runtime.ExecSpec{
				Argv:    shell("sleep 1000 & (busybox setsid sleep 1000 &); echo started; sleep 1000; true"),
				Streams: runtime.Streams{Stdout: &output},
			})
			done <- err
		}()
		output.await(t, "started")
		cancel()
		equal(t, "error", <-done, context.Canceled)
		eventually(t, "only PID 1 is left", func() bool {
			return p.exec(id,
				`for p in /proc/[0-9]*; do case ${p#/proc/} in 1|$$|$PPID) ;; *) echo $p;; esac; done`) == ""
		})
	},

	"exec returns though a daemon keeps its output open": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec("echo up; exec busybox tail -f /dev/null"))
		equal(t, "output", p.exec(id, "busybox sleep 1000 & echo $! >/tmp/pid; echo left"), "left\n")
		equal(t, "the daemon", p.exec(id, "kill -0 $(cat /tmp/pid) && echo lives"), "lives\n")
	},

	"exec ends with its container": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(idle))
		var output transcript
		codes := make(chan int)
		go func() {
			code, _ := p.Exec(limited(t), id, runtime.ExecSpec{
				Argv: shell(idle), Streams: runtime.Streams{Stdout: &output},
			})
			codes <- code
		}()
		output.await(t, "up")
		must(t, p.Signal(t.Context(), id, syscall.SIGKILL))
		equal(t, "exit", <-codes, 137)
		p.wait(id)
		_, err := p.Exec(t.Context(), id, runtime.ExecSpec{Argv: shell("true")})
		equal(t, "a later exec", err, runtime.ErrNotRunning)
	},

	"HOOK-4 a hook runs once and outlives its caller": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(idle))
		hook := runtime.ExecSpec{
			ID:   "preStop",
			Argv: shell("echo ran >>/tmp/runs; until test -e /tmp/go; do sleep 0.05; done; echo said; exit 6"),
		}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, err := p.Exec(ctx, id, hook)
			done <- err
		}()
		eventually(t, "the hook runs", func() bool { return p.exec(id, "cat /tmp/runs") == "ran\n" })
		cancel()
		equal(t, "the first call", <-done, context.Canceled)

		p.exec(id, "touch /tmp/go")
		var output strings.Builder
		hook.Stdout = &output
		code, err := p.successor(t).Exec(limited(t), id, hook)
		must(t, err)
		equal(t, "exit", code, 6)
		equal(t, "output", output.String(), "said\n")
		equal(t, "runs", p.exec(id, "cat /tmp/runs"), "ran\n")
	},

	"exec has a terminal that can be resized": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(idle))
		sizes := make(chan runtime.TerminalSize, 1)
		sizes <- runtime.TerminalSize{Width: 100, Height: 30}
		keyboard, typist := io.Pipe()
		defer typist.Close()
		var screen transcript
		codes := make(chan int)
		go func() {
			code, _ := p.Exec(limited(t), id, runtime.ExecSpec{
				Argv:    shell(`stty size; until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; trap 'exit 8' INT; echo resized; while :; do sleep 0.05; done`),
				Streams: runtime.Streams{Stdin: keyboard, Stdout: &screen, TTY: true, Resize: sizes},
			})
			codes <- code
		}()
		screen.await(t, "30 100")
		sizes <- runtime.TerminalSize{Width: 120, Height: 40}
		screen.await(t, "resized")
		fmt.Fprint(typist, "\x03")
		equal(t, "exit after Ctrl-C", <-codes, 8)
	},
}
