package crash

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// watchUntouched returns a check that an app's pods were not so much as written to: any
// restart, or any change of readiness however short, would have changed their versions.
func (s site) watchUntouched(app string) (verify func()) {
	list := func() []corev1.Pod {
		return must(s.pods().List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})).Items
	}
	before := list()
	return func() {
		s.t.Helper()
		after := list()
		if len(after) != len(before) || len(after) == 0 {
			s.t.Fatalf("%d pods of %s became %d", len(before), app, len(after))
		}
		for i, pod := range after {
			if pod.ResourceVersion != before[i].ResourceVersion {
				s.t.Errorf("%s changed\nfrom %+v\nto %+v", pod.Name, before[i].Status, pod.Status)
			}
		}
	}
}

// create and remove repeat a request whose answer a kill may have taken.
func (s site) create(pod *corev1.Pod) error {
	return testenv.Await(func() error {
		if _, err := s.pods().Create(s.t.Context(), pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func (s site) remove(name string) error {
	return testenv.Await(func() error {
		if err := s.pods().Delete(s.t.Context(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// chatter starts a pod that counts aloud, and returns a check that its log misses no number.
func (s site) chatter() (verify func() (lines int)) {
	check(s.create(script("chatter",
		"trap exit TERM; i=0; while :; do for j in 1 2 3 4 5 6 7 8 9 10; do echo $((i+=1)); done; sleep 0.1; done",
		"")))
	must(s.awaitPod("chatter", ready))
	return func() int {
		numbers := strings.Fields(must(s.log("chatter")))
		for i, number := range numbers {
			if number != strconv.Itoa(i+1) {
				s.t.Fatalf("line %d of the log is %q", i+1, number)
			}
		}
		pod := must(s.awaitPod("chatter", ready))
		if len(numbers) == 0 || pod.Status.ContainerStatuses[0].RestartCount > 0 {
			s.t.Errorf("%d lines from %+v", len(numbers), pod.Status)
		}
		return len(numbers)
	}
}

// exitOnce runs a pod to its end, which must be told with its own code and its own words.
func (s site) exitOnce(n int) error {
	name, code := fmt.Sprint("exit-", n), int32(1+n%100)
	if err := s.create(script(name, fmt.Sprintf("echo first; sleep 0.%d; echo last; exit %d", n%5, code),
		"")); err != nil {
		return err
	}
	pod, err := s.awaitPod(name, finished)
	if err != nil {
		return err
	}
	log, err := s.log(name)
	status := pod.Status.ContainerStatuses[0]
	if err != nil || log != "first\nlast\n" || status.RestartCount > 0 || status.State.Terminated.ExitCode != code {
		return fmt.Errorf("want exit %d, got %+v and the log %q (%w)", code, status, log, err)
	}
	return s.remove(name)
}

// stops deletes pods that have a hook and outstay their grace period, and that write down what happens to them.
type stops struct {
	site
	diaries  string
	lateness []time.Duration
}

const grace = 4 * time.Second

func (s site) newStops() *stops { return &stops{site: s, diaries: s.t.TempDir()} }

func (s *stops) once(n int) error {
	name := fmt.Sprint("stop-", n)
	diary := " >>/diaries/" + name
	pod := script(name, "trap 'echo term"+diary+"' TERM; echo start"+diary+"; while :; do sleep 1000 & wait; done",
		`volumeMounts: [{name: diaries, mountPath: /diaries}], readinessProbe: {exec: {command: [test, -s, /diaries/`+name+`]}, periodSeconds: 1, timeoutSeconds: 60},
		 lifecycle: {preStop: {exec: {command: [sh, -c, "echo hook`+diary+`; sleep 1; echo hooked`+diary+`"]}}}`)
	pod.Finalizers = []string{"example.com/evidence"}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(grace.Seconds()))
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "diaries", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: s.diaries}}},
	}
	if err := s.create(pod); err != nil {
		return err
	}
	if _, err := s.awaitPod(name, ready); err != nil {
		return err
	}
	asked := time.Now()
	if err := s.remove(name); err != nil {
		return err
	}
	acknowledged := time.Now()
	pod, err := s.awaitPod(name, finished)
	if err != nil {
		return err
	}
	// The status has whole seconds only.
	end := pod.Status.ContainerStatuses[0].State.Terminated
	if end.ExitCode != 137 || end.FinishedAt.Add(time.Second).Before(asked.Add(grace)) {
		return fmt.Errorf("deleted at %s, it ended with %+v", asked, end)
	}
	written, _ := os.ReadFile(filepath.Join(s.diaries, name))
	for _, word := range []string{"start\n", "hook\n", "term\n"} {
		if strings.Count(string(written), word) != 1 {
			return fmt.Errorf("the pod went through %q", written)
		}
	}
	s.measure(name, acknowledged.Add(grace))
	return testenv.Await(func() error {
		_, err := s.pods().Patch(s.t.Context(), name, types.MergePatchType,
			[]byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

func (s *stops) measure(name string, deadline time.Time) {
	var story timeline.Pod
	body, err := s.Client.CoreV1().RESTClient().Get().Namespace(metav1.NamespaceDefault).Resource("pods").Name(name).
		SubResource("timeline").DoRaw(s.t.Context())
	if err != nil || json.Unmarshal(body, &story) != nil {
		return // a kill took the answer, and with it one sample
	}
	for _, record := range story.Records {
		if record.Kind == timeline.ContainerExited {
			s.lateness = append(s.lateness, max(0, record.Time.Sub(deadline)))
		}
	}
}
