package runtimetest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Pod is a sandbox that is removed when its test ends.
type Pod struct {
	*Cluster
	runtime.Sandbox

	t     testing.TB
	specs int
}

// NewPod starts a sandbox with the hostname "tester".
func (c *Cluster) NewPod(t testing.TB, spec runtime.SandboxSpec) *Pod {
	t.Helper()
	spec.PodUID, spec.Hostname = strings.ToLower(rand.Text()), "tester"
	sandbox, err := c.StartSandbox(t.Context(), spec)
	must(t, err)
	t.Cleanup(func() { must(t, c.RemoveSandbox(context.Background(), spec.PodUID)) })
	return &Pod{Cluster: c, Sandbox: sandbox, t: t}
}

func shell(script string) []string { return []string{"busybox", "sh", "-c", script} }

// idle keeps a container running with a PID 1 that reaps nothing.
const idle = "echo up; exec sleep 1000"

// Spec describes a new container that runs a shell script.
func (p *Pod) Spec(script string) runtime.ContainerSpec {
	p.specs++
	id := runtime.ContainerID{PodUID: p.PodUID, Name: "c" + strconv.Itoa(p.specs)}
	return runtime.ContainerSpec{ID: id, Kind: p.kind, Layers: p.layers, Argv: shell(script)}
}

// Run runs a container to its end, and returns its output.
func (p *Pod) Run(spec runtime.ContainerSpec) (string, runtime.Exit) {
	p.t.Helper()
	_, err := p.Start(limited(p.t), spec)
	must(p.t, err)
	exit := p.wait(spec.ID)
	return p.log(spec.ID), exit
}

// Expect runs a container, which must print want and succeed.
func (p *Pod) Expect(spec runtime.ContainerSpec, want string) {
	p.t.Helper()
	if output, exit := p.Run(spec); output != want || exit.Code != 0 {
		p.t.Errorf("%q printed %q and exited with %d, want %q and 0", spec.Argv, output, exit.Code, want)
	}
}

// launch starts a container and waits until it has printed "up".
func (p *Pod) launch(spec runtime.ContainerSpec) runtime.ContainerID {
	p.t.Helper()
	_, err := p.Start(limited(p.t), spec)
	must(p.t, err)
	eventually(p.t, "the container is up", func() bool { return strings.Contains(p.log(spec.ID), "up") })
	return spec.ID
}

// refusal returns the message with which a container fails to start.
func (p *Pod) refusal(spec runtime.ContainerSpec) string {
	p.t.Helper()
	_, err := p.Start(limited(p.t), spec)
	refused, ok := errors.AsType[*runtime.StartError](err)
	if !ok {
		p.t.Fatalf("starting %q gave %v, want a StartError", spec.Argv, err)
	}
	return refused.Message
}

func (p *Pod) wait(id runtime.ContainerID) runtime.Exit {
	p.t.Helper()
	exit, err := p.Wait(limited(p.t), id)
	must(p.t, err)
	return exit
}

func (p *Pod) log(id runtime.ContainerID) string { return p.logWith(id, runtime.LogOptions{}) }

func (p *Pod) logWith(id runtime.ContainerID, options runtime.LogOptions) string {
	p.t.Helper()
	var text strings.Builder
	must(p.t, p.Logs(limited(p.t), id, options, &text))
	return text.String()
}

// exec runs a script in a container, and returns its output.
func (p *Pod) exec(id runtime.ContainerID, script string) string {
	p.t.Helper()
	var output strings.Builder
	_, err := p.Exec(limited(p.t), id, runtime.ExecSpec{
		Argv: shell(script), Streams: runtime.Streams{Stdout: &output, Stderr: &output},
	})
	must(p.t, err)
	return output.String()
}

// HasOtherUsers reports whether containers can be anybody but root.
func (c *Cluster) HasOtherUsers() bool {
	ids, _ := os.ReadFile("/proc/self/uid_map")
	return !strings.HasSuffix(strings.Join(strings.Fields(string(ids)), " "), " 1")
}
