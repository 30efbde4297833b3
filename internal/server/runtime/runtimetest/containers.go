package runtimetest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

var containerCases = map[string]func(*testing.T, *Pod){
	"the program is PID 1 with its environment": func(t *testing.T, p *Pod) {
		spec := p.Spec(`echo $$ $HOSTNAME $(cat /etc/hostname) $(uname -n) $GREETING $HOME $PWD; exit 3`)
		spec.Env, spec.WorkingDir = []string{"GREETING=hello"}, "/srv/app"
		output, exit := p.Run(spec)
		equal(t, "output", output, "1 tester tester tester hello /root /srv/app\n")
		equal(t, "exit", exit, runtime.Exit{Code: 3, FinishedAt: exit.FinishedAt})
	},

	"EXIT-1 a missing program fails the start and leaves nothing": func(t *testing.T, p *Pod) {
		spec := p.Spec("")
		spec.Argv = []string{"no-such-program"}
		contains(t, "error", p.refusal(spec), `exec: "no-such-program": executable file not found in $PATH`)
		if err := p.Logs(t.Context(), spec.ID, runtime.LogOptions{}, io.Discard); !errors.Is(err, runtime.ErrNotFound) {
			t.Errorf("reading its log gave %v, want ErrNotFound", err)
		}
		spec.Argv = shell("echo mended")
		p.Expect(spec, "mended\n")
	},

	"TERM-3 PID 1 gets only the signals that it handles": func(t *testing.T, p *Pod) {
		deaf, polite := p.launch(p.Spec(idle)), p.launch(p.Spec(`trap 'exit 7' TERM; echo up; sleep 1000 & wait`))
		must(t, errors.Join(p.Signal(t.Context(), deaf, syscall.SIGTERM),
			p.Signal(t.Context(), polite, syscall.SIGTERM)))
		equal(t, "exit with a handler", p.wait(polite).Code, 7)
		equal(t, "the other still runs", p.exec(deaf, "echo yes"), "yes\n")
		must(t, p.Signal(t.Context(), deaf, syscall.SIGKILL))
		equal(t, "exit after SIGKILL", p.wait(deaf).Code, 137)
		must(t, p.Signal(t.Context(), deaf, syscall.SIGKILL))
	},

	"RESTART-1 each attempt has a fresh root": func(t *testing.T, p *Pod) {
		spec := p.Spec("test -e /tmp/mark -o -e /mark || echo fresh; touch /tmp/mark /mark")
		p.Expect(spec, "fresh\n")
		spec.ID.Attempt++
		p.Expect(spec, "fresh\n")
	},

	"the next server adopts everything": func(t *testing.T, p *Pod) {
		spec := p.Spec(`trap 'echo bye; exit 4' TERM; echo up; sleep 1000 & wait`)
		spec.Labels = map[string]string{"image": "v1"}
		p.launch(spec)
		ended := p.Spec("exit 5")
		p.Run(ended)

		next := p.successor(t)
		sandbox, err := next.StartSandbox(t.Context(), runtime.SandboxSpec{PodUID: p.PodUID})
		must(t, err)
		equal(t, "address", sandbox.IP, p.IP)
		again, err := next.Start(t.Context(), spec)
		must(t, err)
		equal(t, "label", again.Labels["image"], "v1")
		list, err := next.Containers(t.Context())
		must(t, err)
		if !slices.ContainsFunc(list, func(c runtime.Container) bool {
			return c.ID == ended.ID && c.Exit != nil && c.Exit.Code == 5
		}) {
			t.Errorf("the exit of %v is not in %v", ended.ID, list)
		}
		must(t, next.Signal(t.Context(), spec.ID, syscall.SIGTERM))
		equal(t, "exit", p.wait(spec.ID).Code, 4)
		equal(t, "log of the only run", p.log(spec.ID), "up\nbye\n")
	},

	"logs are selected and followed": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(`trap 'echo late >&2; exit' TERM; echo one; echo two; echo up; sleep 1000 & wait`))
		equal(t, "tail", p.logWith(id, runtime.LogOptions{TailLines: new(int64(2))}), "two\nup\n")
		equal(t, "since", p.logWith(id, runtime.LogOptions{Since: time.Now().Add(time.Hour)}), "")
		stamped := p.logWith(id, runtime.LogOptions{Timestamps: true})
		if !regexp.MustCompile(`^\d{4}-\S+\.\d{9}Z one\n`).MatchString(stamped) {
			t.Errorf("no timestamp in %q", stamped)
		}
		var followed transcript
		done := make(chan error)
		go func() { done <- p.Logs(limited(t), id, runtime.LogOptions{Follow: true}, &followed) }()
		followed.await(t, "up")
		must(t, p.Signal(t.Context(), id, syscall.SIGTERM))
		must(t, <-done)
		equal(t, "followed", followed.String(), "one\ntwo\nup\nlate\n")
	},

	"no output is lost at an exit": func(t *testing.T, p *Pod) {
		output, _ := p.Run(p.Spec("seq 100000; printf unfinished"))
		equal(t, "lines", strings.Count(output, "\n"), 100000)
		equal(t, "the end", output[len(output)-17:], "100000\nunfinished")
	},

	"stopping keeps logs and removing leaves nothing": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(idle))
		must(t, p.StopSandbox(t.Context(), p.PodUID))
		equal(t, "exit", p.wait(id).Code, 137)
		equal(t, "log", p.log(id), "up\n")
		listed := func(want runtime.Sandbox) bool {
			all, err := p.Sandboxes(t.Context())
			must(t, err)
			return slices.Contains(all, want)
		}
		equal(t, "listed as stopped", listed(runtime.Sandbox{PodUID: p.PodUID}), true)

		must(t, p.RemoveSandbox(t.Context(), p.PodUID))
		equal(t, "listed after removal", listed(runtime.Sandbox{PodUID: p.PodUID}), false)
		if _, err := p.Wait(t.Context(), id); !errors.Is(err, runtime.ErrNotFound) {
			t.Errorf("waiting gave %v, want ErrNotFound", err)
		}
		table, err := os.ReadFile("/proc/self/mountinfo")
		must(t, err)
		equal(t, "a mount is left", strings.Contains(string(table), p.PodUID), false)
		for _, dir := range p.Info.Cgroup.Child(id.String()).All {
			if _, err := os.Stat(dir); err == nil {
				t.Errorf("the cgroup %s is left", dir)
			}
		}
	},

	"a sandbox that keeps failing piles up no mounts": func(t *testing.T, p *Pod) {
		refused := runtime.SandboxSpec{PodUID: p.PodUID + "x", Sysctls: map[string]string{"net.no_such_setting": "1"}}
		for range 5 {
			if _, err := p.StartSandbox(t.Context(), refused); err == nil {
				t.Fatal("an unknown setting was accepted")
			}
		}
		table, err := os.ReadFile("/proc/self/mountinfo")
		must(t, err)
		if count := strings.Count(string(table), refused.PodUID); count > 1 {
			t.Errorf("the pod has %d mounts", count)
		}
		must(t, p.RemoveSandbox(t.Context(), refused.PodUID))
	},

	"pods listen on one port at their own addresses": func(t *testing.T, p *Pod) {
		pods := []*Pod{p, p.NewPod(t, runtime.SandboxSpec{}), p.NewPod(t, runtime.SandboxSpec{HostNetwork: true})}
		equal(t, "address with hostNetwork", pods[2].IP, addressing.Gateway)
		for i, pod := range pods {
			pod.launch(
				pod.Spec(fmt.Sprintf("echo pod%d >/tmp/index.html; echo up; exec busybox httpd -f -p 8080 -h /tmp", i)))
		}
		for i, pod := range pods {
			want := fmt.Sprintf("pod%d", i)
			contains(t, "by address",
				fetch(t, func() (net.Conn, error) { return net.Dial("tcp", pod.IP.String()+":8080") }), want)
			contains(t, "by DialPod",
				fetch(t, func() (net.Conn, error) { return pod.DialPod(t.Context(), pod.PodUID, 8080) }), want)
		}
	},

	"attach feeds stdin once": func(t *testing.T, p *Pod) {
		spec := p.Spec("echo up; sort; echo done >&2")
		spec.Stdin, spec.StdinOnce = true, true
		var stdout, stderr transcript
		must(t, p.Attach(limited(t), p.launch(spec), runtime.Streams{
			Stdin: strings.NewReader("b\na\n"), Stdout: &stdout, Stderr: &stderr,
		}))
		equal(t, "stdout", strings.TrimPrefix(stdout.String(), "up\n"), "a\nb\n")
		equal(t, "stderr", stderr.String(), "done\n")
	},

	"a terminal can be left and attached again": func(t *testing.T, p *Pod) {
		spec := p.Spec(`test -t 0 && echo up; while read word; do echo "got $word $TERM"; done`)
		spec.Stdin, spec.TTY = true, true
		id := p.launch(spec)
		for _, word := range []string{"first", "second"} {
			ctx, detach := context.WithCancel(t.Context())
			keyboard, typist := io.Pipe()
			var screen transcript
			done := make(chan error)
			go func() { done <- p.Attach(ctx, id, runtime.Streams{Stdin: keyboard, Stdout: &screen, TTY: true}) }()
			fmt.Fprintln(typist, word)
			screen.await(t, "got "+word+" xterm")
			detach()
			equal(t, "after detaching", <-done, context.Canceled)
			typist.Close()
		}
		contains(t, "log", p.log(id), "got first")
	},
}

// fetch asks an HTTP server for its index page, once it listens.
func fetch(t *testing.T, dial func() (net.Conn, error)) string {
	t.Helper()
	var conn net.Conn
	eventually(t, "the server listens", func() bool {
		var err error
		conn, err = dial()
		return err == nil
	})
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	page, err := io.ReadAll(bufio.NewReader(conn))
	must(t, err)
	return string(page)
}
