//go:build linux

package clients

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestKubectlScripts(t *testing.T) {
	t.Parallel()
	kubectl, cluster := testenv.Need(t, "kubectl"), shared.Get(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/kubectl",
		Setup: func(env *testscript.Env) error {
			script := env.T().(testing.TB)
			namespace := cluster.Namespace(script)
			env.Setenv("NS", namespace)
			env.Setenv("KUBECTL", kubectl)
			env.Setenv("EVENKEEL", testenv.Binary(script))
			env.Setenv("EVENKEEL_DATA_DIR", cluster.DataDir)
			env.Setenv("KUBECACHEDIR", filepath.Join(env.WorkDir, ".cache"))
			env.Setenv("KUBECONFIG", writeKubeconfig(script, cluster, namespace, env.WorkDir))
			env.Setenv("PATIENCE", "--timeout="+testenv.Patience.String())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"until": until},
	})
}

// until is the script command `until PATTERN PROGRAM ARGS...`, which repeats the program until its output matches.
func until(script *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if script.Exec(args[1], args[2:]...) == nil && pattern.MatchString(script.ReadFile("stdout")) {
			return
		}
	}
	script.Fatalf("no output matched %s", args[0])
}

func TestKubectlFollows(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	watched := u.start("get", "pods", "-w")
	u.runPod("talker",
		`command: [sh, -c, 'echo first; until [ -e /tmp/go ]; do sleep 0.1; done; echo second; exec sleep 600']`)
	watched(`NAME +READY +STATUS(?s:.*)talker +1/1 +Running`)
	logged := u.start("logs", "-f", "talker")
	logged("first\n")
	u.run("kubectl", "exec", "talker", "--", "touch", "/tmp/go")
	logged("^first\nsecond\n$")
	u.run("kubectl", "delete", "pod", "talker", "--wait=false")
	watched(`talker +1/1 +Terminating`)
}

// API-17
func TestKubectlStreams(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"WebSocket", "SPDY"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			websockets := fmt.Sprint(protocol == "WebSocket")
			u.env = append(u.env, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+websockets,
				"KUBECTL_PORT_FORWARD_WEBSOCKETS="+websockets)
			u.runPod("web",
				`command: [evenkeel, demo-server, --version=v1], readinessProbe: {periodSeconds: 1, tcpSocket: {port: 8080}}`)

			out, err := u.try("kubectl", "exec", "web", "--", "sh", "-c", "echo out; echo err >&2; exit 7")
			wantMatch(t, `(?s)out.*exit code 7`, out)
			if err == nil || !strings.Contains(err.Error(), "exit status 7") || !strings.Contains(out, "err\n") {
				t.Errorf("got %v, want both outputs and exit status 7", err)
			}
			// kubectl falls back to SPDY without a word, but its log shows the POST.
			verbose := u.run("kubectl", "exec", "-v=6", "web", "--", "true")
			if strings.Contains(verbose, "POST") != (protocol == "SPDY") {
				t.Errorf("kubectl did not use %s:\n%s", protocol, verbose)
			}
			checkCopy(u)
			checkPortForward(u)
			checkTerminals(u)
		})
	}
}

func checkCopy(u *user) {
	testenv.Need(u.t, "tar")
	content := make([]byte, 3<<20)
	rand.Read(content)
	sent, received := filepath.Join(u.home, "sent"), filepath.Join(u.home, "received")
	must(u.t, os.WriteFile(sent, content, 0o600))
	u.run("kubectl", "cp", "--no-preserve", sent, "web:/tmp/copy")
	u.run("kubectl", "cp", "web:/tmp/copy", received)
	if back, err := os.ReadFile(received); err != nil || string(back) != string(content) {
		u.t.Errorf("the copy came back with %d of %d bytes, or other ones: %v", len(back), len(content), err)
	}
}

func checkPortForward(u *user) {
	address := u.start("port-forward", "--address=127.0.0.1", "pod/web", ":8080")(`Forwarding from (127.0.0.1:\d+) `)[1]
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for range 5 {
		response, err := client.Get("http://" + address)
		must(u.t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		must(u.t, err)
		wantMatch(u.t, "^web v1", string(body))
	}
}

func checkTerminals(u *user) {
	screen := u.openTerminal("sh")
	screen.enter("kubectl exec -it web -- env PS1=in-pod: sh; echo exec gave $?")
	screen.await(`(?m)^in-pod:`)
	screen.awaitAfter("stty size", "40 160")
	screen.tmux("resize-window", "-x", "150", "-y", "45")
	screen.awaitAfter("stty size", "45 150")
	screen.enter("exit 4")
	screen.await("exec gave 4")

	screen.enter("clear; kubectl run -it --rm once --image=host --restart=Never --command -- sh; echo run gave $?")
	screen.await("press enter|pressing enter")
	screen.awaitAfter("echo $((6*7)) on $(tty)", "42 on /dev/")
	screen.enter("exit 5")
	screen.await(`(?s)pod "once" deleted.*run gave 5`)

	u.runPod("listener", `command: [sh, -c, 'while read line; do echo heard $line; done'], stdin: true`)
	screen.enter("clear; kubectl attach -i listener")
	screen.awaitAfter("hello", "heard hello")
}
