package crash

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const database = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  revisionHistoryLimit: 2
  selector: {matchLabels: {role: db}}
  template:
    metadata: {labels: {role: db}}
    spec:
      containers:
      - name: app
        image: sh
        command: [sh, -c, "trap exit TERM; sleep 100000 & wait"]
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {role: db}}}
`

// stateful is the work that a restart must neither repeat nor freeze: a StatefulSet with a claim, a Job
// that runs for as long as the cluster does, and short Jobs. Each Job's container adds a line to a file in runs.
type stateful struct {
	site
	runs    string
	changes int
}

func (s site) newStateful() *stateful {
	st := &stateful{site: s, runs: s.t.TempDir()}
	s.Apply(s.t, database)
	must(s.awaitPod("db-0", ready))
	s.Kubectl(s.t, "exec", "db-0", "--", "sh", "-c", "echo precious >/data/entry")
	check(st.createJob("migration", "trap 'exit 0' TERM; sleep 100000 & wait"))
	check(testenv.Await(func() error { return st.ranOnce("migration") }))
	return st
}

func (st *stateful) jobs() typedbatchv1.JobInterface {
	return st.Client.BatchV1().Jobs(metav1.NamespaceDefault)
}

func (st *stateful) createJob(name, work string) error {
	pod := script(name, "echo run >>/runs/"+name+"; "+work, "volumeMounts: [{name: runs, mountPath: /runs}]")
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "runs", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: st.runs}}},
	}
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: pod.Spec}},
	}
	return testenv.Await(func() error {
		if _, err := st.jobs().Create(st.t.Context(), job, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func (st *stateful) ranOnce(job string) error {
	if written, err := os.ReadFile(filepath.Join(st.runs, job)); string(written) != "run\n" {
		return fmt.Errorf("%s wrote %q (%w)", job, written, err)
	}
	return nil
}

func (st *stateful) awaitSuccess(name string) error {
	return testenv.Await(func() error {
		job, err := st.jobs().Get(st.t.Context(), name, metav1.GetOptions{})
		if err == nil && job.Status.Succeeded != 1 {
			err = fmt.Errorf("%s has the status %+v", name, job.Status)
		}
		return err
	})
}

// runJob runs a short Job, which must do its work exactly once, and deletes it.
func (st *stateful) runJob(n int) error {
	name := fmt.Sprint("job-", n)
	if err := st.createJob(name, fmt.Sprintf("sleep 0.%d", n%8)); err != nil {
		return err
	}
	if err := st.awaitSuccess(name); err != nil {
		return err
	}
	if err := st.ranOnce(name); err != nil {
		return err
	}
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	return testenv.Await(func() error {
		if err := st.jobs().Delete(st.t.Context(), name, options); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// change labels each lasting object, and scales and upgrades the StatefulSet. A server
// that has read an object from the disk must accept what the one that wrote it would have.
func (st *stateful) change(replicas int) error {
	st.changes++
	label := fmt.Sprintf(`"metadata": {"labels": {"change": "%d"}}`, st.changes)
	upgrade := fmt.Sprintf(`%s, "spec": {"replicas": %d, "template": {%s}}`, label, replicas, label)
	for path, patch := range map[string]string{
		"/apis/apps/v1/namespaces/default/statefulsets/db":            upgrade,
		"/apis/batch/v1/namespaces/default/jobs/migration":            label,
		"/api/v1/namespaces/default/persistentvolumeclaims/data-db-0": label,
		"/api/v1/namespaces/default/services/db":                      label,
	} {
		var refusal error
		err := testenv.Await(func() error {
			var status int
			err := st.Client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath(path).
				Body([]byte("{" + patch + "}")).Do(st.t.Context()).StatusCode(&status).Error()
			if status == http.StatusUnprocessableEntity {
				refusal, err = err, nil
			}
			return err
		})
		if err != nil || refusal != nil {
			return fmt.Errorf("change %s: %w", path, cmp.Or(refusal, err))
		}
	}
	return nil
}

// verify makes a last change, and checks that it takes effect, with the claim's data kept and the Job run once.
func (st *stateful) verify() {
	st.t.Helper()
	testenv.Must(st.t, st.change(1))
	testenv.Eventually(st.t, "the StatefulSet to follow", func() error {
		pods, err := st.pods().List(st.t.Context(), metav1.ListOptions{LabelSelector: "role=db"})
		if err != nil {
			return err
		}
		if len(pods.Items) != 1 || !ready(&pods.Items[0]) || pods.Items[0].Labels["change"] != fmt.Sprint(st.changes) {
			return fmt.Errorf("its pods are %+v", pods.Items)
		}
		return nil
	})
	if got := st.Kubectl(st.t, "exec", "db-0", "--", "cat", "/data/entry"); strings.TrimSpace(got) != "precious" {
		st.t.Errorf("the claim holds %q", got)
	}
	if err := st.ranOnce("migration"); err != nil {
		st.t.Error(err)
	}
}
