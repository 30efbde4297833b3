// Package pods_test runs pods on a real cluster, as host programs and from an
// image. What needs no real process is tested in virtual time, in internal/server/node.
package pods_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

var (
	shared    = testenv.Shared("--traffic", "kubernetes")
	loadImage sync.Once
)

func TestMain(m *testing.M) { testenv.Main(m, shared) }

// idle ends a script: it stays, and goes on SIGTERM.
const idle = `trap 'exit 0' TERM; sleep 3600 & wait`

// site is a namespace whose pods use one runtime.
type site struct {
	*testing.T
	cluster   *testenv.Cluster
	namespace string
	runtime   string
}

func newSite(t *testing.T, cluster *testenv.Cluster, runtime string) site {
	testenv.Need(t, "busybox")
	return site{t, cluster, cluster.Namespace(t), runtime}
}

func imageSite(t *testing.T) site {
	testenv.Need(t, "runc")
	s := newSite(t, shared.Get(t), "oci")
	loadImage.Do(func() { testimage.Load(t, s.cluster.ImageDir, testimage.BusyboxName, testimage.Busybox(t)) })
	return s
}

func onBothRuntimes(t *testing.T, test func(site)) {
	t.Parallel()
	t.Run("process", func(t *testing.T) { t.Parallel(); test(newSite(t, shared.Get(t), "process")) })
	t.Run("oci", func(t *testing.T) { t.Parallel(); test(imageSite(t)) })
}

func (s site) must(_ any, err error) {
	s.Helper()
	testenv.Must(s, err)
}

// create makes a pod from its spec in YAML. Containers that have no command run the scripts, in order.
func (s site) create(name, spec string, scripts ...string) {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{RuntimeClassName: &s.runtime}}
	s.must(nil, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "\t", "")), &pod.Spec))
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			if c.Image == "" {
				c.Image = testimage.BusyboxName
			}
			if c.Command == nil && len(scripts) > 0 {
				c.Command = []string{"busybox", "sh", "-c", strings.ReplaceAll(scripts[0], "$", "$$")}
				scripts = scripts[1:]
			}
		}
	}
	s.must(s.cluster.Client.CoreV1().Pods(s.namespace).Create(s.Context(), pod, metav1.CreateOptions{}))
}

func (s site) pod(name string) *corev1.Pod {
	s.Helper()
	pod, err := s.cluster.Client.CoreV1().Pods(s.namespace).Get(s.Context(), name, metav1.GetOptions{})
	s.must(nil, err)
	return pod
}

func (s site) delete(name string) {
	s.Helper()
	s.must(nil, s.cluster.Client.CoreV1().Pods(s.namespace).Delete(s.Context(), name, metav1.DeleteOptions{}))
}

// await waits until what read returns matches the pattern.
func (s site) await(what, pattern string, read func() string) {
	s.Helper()
	expression := regexp.MustCompile("(?s)" + pattern)
	testenv.Eventually(s, what, func() error {
		if got := read(); !expression.MatchString(got) {
			return fmt.Errorf("%q does not match %q", got, pattern)
		}
		return nil
	})
}

func (s site) awaitLog(name, pattern string) {
	s.Helper()
	s.await("the log of "+name, pattern, func() string {
		options := &corev1.PodLogOptions{Container: "app"}
		// an error's text is in the body
		text, _ := s.cluster.Client.CoreV1().Pods(s.namespace).GetLogs(name, options).DoRaw(s.Context())
		return string(text)
	})
}

// awaitStatus matches the phase and the containers' states, as in "Failed Error:3:message".
func (s site) awaitStatus(name, pattern string) {
	s.Helper()
	s.await("the status of "+name, pattern, func() string {
		status := s.pod(name).Status
		summary := string(status.Phase)
		for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
			switch state := c.State; {
			case state.Waiting != nil:
				summary += fmt.Sprintf(" %s:%s", state.Waiting.Reason, state.Waiting.Message)
			case state.Terminated != nil:
				summary += fmt.Sprintf(" %s:%d:%s",
					state.Terminated.Reason, state.Terminated.ExitCode, state.Terminated.Message)
			default:
				summary += fmt.Sprintf(" ready=%v restarts=%d", c.Ready, c.RestartCount)
			}
		}
		return summary
	})
}

func (s site) awaitEvent(name, pattern string) {
	s.Helper()
	s.await("an event of "+name, pattern, func() (text string) {
		events, err := s.cluster.Client.CoreV1().Events(s.namespace).List(s.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.name=" + name,
		})
		s.must(nil, err)
		for _, event := range events.Items {
			text += event.Reason + ": " + event.Message + "\n"
		}
		return text
	})
}

func (s site) exec(name, script string) string {
	s.Helper()
	return s.cluster.Kubectl(s, "-n", s.namespace, "exec", name, "-c", "app", "--", "busybox", "sh", "-c", script)
}
