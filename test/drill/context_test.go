//go:build linux

package drill_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var standing = testenv.Shared("--runtime=process", "--traffic=kubernetes")

func TestMain(m *testing.M) { testenv.Main(m, standing) }

// site is a namespace of a standing cluster, which drill knows only by its kubeconfig.
type site struct {
	*testenv.Cluster
	namespace string
}

func deploy(t *testing.T, path string) site {
	t.Helper()
	cluster := standing.Get(t)
	s := site{cluster, cluster.Namespace(t)}
	s.ApplyIn(t, s.namespace, readFile(t, example(t, path)))
	s.Kubectl(t, "-n", s.namespace, "rollout", "status", "deployment")
	return s
}

// publish makes the Service reachable from this machine, and returns its address.
func (s site) publish(t *testing.T) (address string) {
	t.Helper()
	s.Kubectl(t, "-n", s.namespace, "patch", "service/web", "-p", `{"spec": {"type": "NodePort"}}`)
	testenv.Eventually(t, "an address", func() error {
		addresses := s.get(t, "services", "{.metadata.annotations.evenkeel/host-addresses}")
		_, address, _ = strings.Cut(addresses, "80=")
		if address == "" {
			return fmt.Errorf("there is only %q", addresses)
		}
		return nil
	})
	return address
}

func (s site) drill(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	context := strings.TrimSpace(s.Kubectl(t, "config", "current-context"))
	return s.Command(append(
		[]string{"drill", "--context", context, "-n", s.namespace, "-o", "json", "--timeout=10s", rate}, args...)...)
}

func (s site) get(t *testing.T, kind, fields string, args ...string) string {
	t.Helper()
	get := []string{"-n", s.namespace, "get", kind, "-o", "jsonpath={range .items[*]}" + fields + "{end}"}
	return s.Kubectl(t, append(get, args...)...)
}

func (s site) mustHaveNoLoadPod(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, "the load pod to go", func() error {
		if left := s.get(t, "pods", "{.metadata.name}", "-l", "evenkeel/role"); left != "" {
			return fmt.Errorf("%s is left", left)
		}
		return nil
	})
}

func TestContext(t *testing.T) {
	const withDatabase = "incidents/liveness-cascade/mended.yaml"
	together(t, func(g *group) {
		g.run("asks-first", func(t *testing.T) {
			s := deploy(t, graceful)
			before := s.get(t, "deployments,pods", "{.metadata.uid}{.metadata.generation}{.metadata.deletionTimestamp}")
			for _, answer := range []string{"", "\n", "no\n"} {
				cmd := s.drill(t)
				cmd.Stdin = strings.NewReader(answer)
				o := finish(t, cmd)
				if o.code != 2 || !strings.Contains(o.stderr, "evict every pod of deployment/web") ||
					!strings.Contains(o.stderr, "nothing was changed") {
					t.Errorf("the answer %q gave %s", answer, o)
				}
			}
			after := s.get(t, "deployments,pods", "{.metadata.uid}{.metadata.generation}{.metadata.deletionTimestamp}")
			if after != before {
				t.Errorf("%s became %s", before, after)
			}
		})
		g.run("touches-only-its-target", func(t *testing.T) {
			s := deploy(t, withDatabase)
			s.publish(t)
			state := func() string {
				return s.get(t, "deployments", "{.spec}") + s.get(t, "pods", "{.metadata.uid}", "-l", "app=database")
			}
			before := state()
			read(t, patiently(t, func() outcome {
				cmd := s.drill(t, "rollout", "--target=deployment/web")
				cmd.Stdin = strings.NewReader("yes\n")
				return finish(t, cmd)
			})).mustPass(t)
			if after := state(); after != before {
				t.Errorf("%s\nbecame\n%s", before, after)
			}
		})
		g.run("from-a-pod", func(t *testing.T) {
			testenv.NeedRoot(t) // the pod runs as another user
			s := deploy(t, abrupt)
			r := read(t, patiently(t, func() outcome { return finish(t, s.drill(t, "rollout", "--yes")) }))
			r.mustName(t, incidents["incidents/no-prestop"])
			if !strings.Contains(r.Load, "from a temporary pod") {
				t.Error(r.Load)
			}
			s.mustHaveNoLoadPod(t)
		})
		g.run("restores-when-interrupted", func(t *testing.T) {
			s := deploy(t, withDatabase)
			before := s.get(t, "deployments", "{.spec}")
			address := "http://" + s.publish(t)
			o := patiently(t, func() outcome {
				cmd := s.drill(t, "outage", "--yes",
					"--dependency=deployment/database", "--outage=10m", "--url", address)
				return finishAfter(t, cmd, "outage: stop", func(drill *os.Process) {
					defer interrupt(drill)
					testenv.Eventually(t, "the outage", func() error {
						if s.get(t, "deployments", "{.spec}") == before {
							return errors.New("nothing has changed")
						}
						return nil
					})
				})
			})
			if after := s.get(t, "deployments", "{.spec}"); o.code != 2 ||
				!strings.Contains(o.stderr, "restoring") || after != before {
				t.Errorf("%s\n%s\nbecame\n%s", o, before, after)
			}
		})
	})
}
