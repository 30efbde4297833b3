//go:build linux

// Package clients drives the real kubectl, Helm, k9s and client-go against a running cluster.
package clients

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var shared = testenv.Shared("--runtime", "process", "--nodes", "2")

func TestMain(m *testing.M) { testenv.Main(m, shared) }

// user is someone at a shell, whose kubeconfig points at a namespace of their own.
type user struct {
	t         *testing.T
	cluster   *testenv.Cluster
	namespace string
	home      string
	env       []string
}

func newUser(t *testing.T) *user {
	t.Helper()
	testenv.Need(t, "kubectl")
	u := &user{t: t, cluster: shared.Get(t), home: t.TempDir()}
	u.namespace = u.cluster.Namespace(t)
	u.env = append(slices.Clone(u.cluster.Env), "HOME="+u.home,
		"KUBECONFIG="+writeKubeconfig(t, u.cluster, u.namespace, u.home))
	for _, kind := range []string{"CONFIG", "CACHE", "DATA", "STATE"} {
		u.env = append(u.env, "XDG_"+kind+"_HOME="+filepath.Join(u.home, strings.ToLower(kind)))
	}
	return u
}

func writeKubeconfig(t testing.TB, cluster *testenv.Cluster, namespace, dir string) string {
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	must(t, err)
	config.Contexts[config.CurrentContext].Namespace = namespace
	path := filepath.Join(dir, "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, path))
	return path
}

func (u *user) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), testenv.Need(u.t, program), args...)
	cmd.Env = u.env
	return cmd
}

// try returns both outputs together.
func (u *user) try(program string, args ...string) (string, error) {
	out, err := u.command(program, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func (u *user) run(program string, args ...string) string {
	u.t.Helper()
	out, err := u.try(program, args...)
	must(u.t, err)
	return out
}

// start runs kubectl until the test ends. Its result waits for output that matches a pattern, and returns the groups.
func (u *user) start(args ...string) (await func(pattern string) []string) {
	u.t.Helper()
	cmd, out := u.command("kubectl", args...), new(testenv.Buffer)
	cmd.Stdout, cmd.Stderr = out, out
	must(u.t, cmd.Start())
	u.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	return func(pattern string) []string {
		u.t.Helper()
		return awaitMatch(u.t, pattern, out.String)
	}
}

// runPod starts a pod of one container, app, and waits until it is ready.
func (u *user) runPod(name, container string) {
	u.t.Helper()
	u.cluster.ApplyIn(u.t, u.namespace, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec: {terminationGracePeriodSeconds: 1, containers: [{name: app, image: host, %s}]}`, name, container))
	u.run("kubectl", "wait", "--for=condition=Ready", "--timeout="+testenv.Patience.String(), "pod/"+name)
}

func awaitMatch(t *testing.T, pattern string, text func() string) (groups []string) {
	t.Helper()
	expression := regexp.MustCompile(pattern)
	testenv.Eventually(t, "output that matches "+pattern, func() error {
		seen := text()
		groups = expression.FindStringSubmatch(seen)
		if groups == nil {
			return fmt.Errorf("got:\n%s", seen)
		}
		return nil
	})
	return groups
}

func wantMatch(t *testing.T, pattern, text string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("want a match for %s in:\n%s", pattern, text)
	}
}

var must = testenv.Must
