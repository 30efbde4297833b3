//go:build linux

package drill_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"
)

// The scenarios of generated workloads. A release is a rollout with --to.
const (
	rollout = "rollout"
	release = "release"
	evict   = "evict"
	outage  = "outage"
	pause   = "pause"
	startup = "startup"
)

// workload is a generated set of manifests, and the way to drill it. The template reads the exported fields.
type workload struct {
	seed   uint64
	random *rand.Rand
	faults []*fault

	Scenario string
	// Protocol is empty for a worker, which has no Service.
	Protocol string
	Ingress  bool
	rate     int
	lag      time.Duration

	Kind, Strategy, Budget string
	Replicas, Grace        int

	// Sidecar is native, lingering (it outlives the server), hasty (it exits at once), unused, or empty.
	Sidecar            string
	SidecarFirst, Init bool

	Readiness, Liveness, PreStop string
	StartupProbe                 bool
	// wrapper is a shell script with %s for the server's command, or empty if the server is PID 1.
	wrapper string
	// flags go to the server. Where one is repeated, the last counts.
	flags []string

	// Carrier is what changes the files in /release during a release: a configmap or a hook.
	Carrier, HookEvents string
	// Withdrawn is a file in /release that the release takes away, or fails to bring.
	Withdrawn string

	// Dir and Version say where and what write is rendering.
	Dir, Version string
}

func oneOf[T any](w *workload, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *workload) between(least, most int) int { return least + w.random.IntN(most-least+1) }

func (w *workload) milliseconds(least, most int) time.Duration {
	return time.Duration(w.between(least, most)) * time.Millisecond
}

func (w *workload) flag(name string, value any) {
	w.flags = append(w.flags, fmt.Sprintf("--%s=%v", name, value))
}

// generate makes a sound workload and then gives it none, one or two faults.
func generate(seed uint64) *workload {
	w := &workload{seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	wanted := oneOf(w, 0, 1, 1, 2)
	// The first fault is drawn before the workload, so that one which fits few workloads is not rare.
	var first *fault
	if wanted > 0 {
		first = oneOf(w, faults...)
	}
	w.makeSound()
	for first != nil && !w.admits(first) {
		w.makeSound()
	}
	for next := first; len(w.faults) < wanted; {
		w.faults = append(w.faults, next)
		next.inject(w)
		others := slices.DeleteFunc(slices.Clone(faults), func(f *fault) bool { return !w.admits(f) })
		if len(others) == 0 {
			break
		}
		next = oneOf(w, others...)
	}
	return w
}

// makeSound draws a workload that must pass its drill. Its margins allow for a slow machine.
func (w *workload) makeSound() {
	*w = workload{seed: w.seed, random: w.random, Grace: 30, Budget: "maxUnavailable: 1"}
	w.Scenario = oneOf(w,
		rollout, rollout, rollout, rollout, rollout, evict, evict, release, release, outage, pause, startup)
	w.Protocol = oneOf(w, "http", "http", "http", "http2", "grpc", "websocket", "tcp", "")
	w.Ingress = oneOf(w, false, false, true) && w.Protocol != "tcp" && w.Protocol != ""
	w.rate = w.between(24, 40)
	w.lag = w.milliseconds(500, 900)

	w.Kind = oneOf(w, "Deployment", "Deployment", "Deployment", "StatefulSet")
	w.Replicas = oneOf(w, 2, 2, 3, 3, 4)
	if w.Kind == "StatefulSet" {
		w.Replicas = min(w.Replicas, 3)
	}
	w.Strategy = oneOf(w,
		"{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}",
		"{rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}",
		"{rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}")
	w.Init = oneOf(w, false, false, false, true)
	w.wrapper = oneOf(w, "", "", "exec %s")
	if w.Scenario == release {
		w.Carrier = oneOf(w, "configmap", "hook")
		w.HookEvents = oneOf(w, "pre-upgrade", "pre-install,pre-upgrade")
	}
	if w.replacesPods() {
		w.Sidecar = oneOf(w, "", "", "", "native", "lingering", "unused")
		w.SidecarFirst = oneOf(w, false, true)
	} else {
		w.StartupProbe = true
		w.Liveness = "httpGet: {path: /healthz, port: http}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 3"
	}

	w.Readiness = "httpGet: {path: /readyz, port: http}"
	w.flag("start-delay", w.milliseconds(0, 400))
	w.flag("warm-up", w.milliseconds(0, 400))
	w.flag("request-time", oneOf(w, 0, w.milliseconds(10, 250)))
	w.PreStop = oneOf(w, "sleep: {seconds: 2}", "sleep: {seconds: 2}", `exec: {command: [sleep, "2"]}`, "")
	if w.PreStop == "" {
		w.flag("term-delay", w.milliseconds(2000, 2500))
	}
}

func (w *workload) replacesPods() bool { return w.rollsOut() || w.Scenario == evict }
func (w *workload) rollsOut() bool     { return w.Scenario == rollout || w.Scenario == release }
func (w *workload) serves() bool       { return w.Protocol != "" }

// pinned reports whether a client's connection stays with one pod. An Ingress moves all but WebSockets.
func (w *workload) pinned() bool { return w.Protocol == "websocket" || (w.serves() && !w.Ingress) }

func (w *workload) OrdinarySidecar() bool { return w.Sidecar != "" && w.Sidecar != "native" }

func (w *workload) ServicePort() string {
	switch w.Protocol {
	case "tcp":
		return "{name: echo, port: 80, targetPort: echo}"
	case "grpc":
		return "{name: grpc, port: 80, targetPort: http, appProtocol: grpc}"
	case "http2":
		return "{name: http, port: 80, targetPort: http, appProtocol: kubernetes.io/h2c}"
	default:
		return "{name: http, port: 80, targetPort: http}"
	}
}

func (w *workload) Command() (string, error) {
	command := append([]string{"evenkeel", "demo-server", "--echo-port=8081", "--journal=/journal/requests",
		"--version=" + w.Version, "--needs-file=/release/schema-" + w.Version}, w.flags...)
	if w.Scenario == outage {
		command = append(command, "--dependency=http://database/")
	} else if w.Sidecar != "" && w.Sidecar != "unused" {
		command = append(command, "--dependency=tcp://127.0.0.1:9090", "--needs-dependency", "--dependency-timeout=5s")
	}
	if w.wrapper != "" {
		command = []string{"sh", "-c", fmt.Sprintf(w.wrapper, strings.Join(command, " "))}
	}
	text, err := json.Marshal(command)
	return string(text), err
}

// Provides lists the files in /release. A version needs its start file to start and its schema file to answer.
func (w *workload) Provides() []string {
	files := []string{"start-v1", "schema-v1"}
	if w.Version == "v1" {
		return files
	}
	return slices.DeleteFunc(append(files, "start-v2", "schema-v2"), func(f string) bool { return f == w.Withdrawn })
}

// write puts the manifests and the pods' host directories in dir, and returns drill's arguments.
func (w *workload) write(t *testing.T, dir string) []string {
	t.Helper()
	manifests, err := template.ParseFiles(filepath.Join("testdata", "generated.yaml.tmpl"))
	must(t, err)
	w.Dir = dir
	for _, version := range []string{"v2", "v1"} {
		w.Version = version
		var text strings.Builder
		must(t, manifests.Execute(&text, w))
		must(t, os.WriteFile(filepath.Join(dir, version+".yaml"), []byte(text.String()), 0o644))
	}
	for _, name := range []string{"journal", "release"} {
		must(t, os.RemoveAll(filepath.Join(dir, name)))
		must(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	for _, name := range w.Provides() {
		must(t, os.WriteFile(filepath.Join(dir, "release", name), nil, 0o644))
	}
	return w.arguments()
}

func (w *workload) arguments() []string {
	args := []string{w.Scenario, "--target=" + w.Kind + "/web", "--endpoint-lag=" + w.lag.String(), "--wait=25s"}
	switch w.Scenario {
	case release:
		args[0] = rollout
		args = append(args, "--to="+filepath.Join(w.Dir, "v2.yaml"))
	case outage:
		args = append(args, "--dependency=deployment/database", "--outage=6s")
	case startup:
		args = append(args, "--startup-cpu=500m")
	}
	if w.serves() {
		args = append(args, "--protocol="+w.Protocol, fmt.Sprint("--rate=", w.rate))
	}
	if w.Protocol == "websocket" {
		args = append(args, "--path=/ws")
	}
	if w.Ingress {
		args = append(args, "--via=ingress")
	}
	return args
}

func (w *workload) String() string {
	names := []string{}
	for _, f := range w.faults {
		names = append(names, f.name)
	}
	return fmt.Sprintf("%s of a %s, faults %q, protocol %q, Ingress %t, sidecar %q",
		w.Scenario, w.Kind, names, w.Protocol, w.Ingress, w.Sidecar)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
