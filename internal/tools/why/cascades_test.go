package why

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnEmptyServiceIsEvidenceOnlyIfThePodNamesIt(t *testing.T) {
	s := new(snapshot)
	for _, name := range []string{"db", "slow"} {
		s.objects = append(s.objects, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": name}},
		})
	}
	spec := corev1.PodSpec{Containers: []corev1.Container{{Args: []string{"--db=tcp://db:5432", "slow-start"}}}}
	failure := Finding{pod: &pod{Pod: &corev1.Pod{Spec: spec}}, failureTimes: []time.Time{time.Unix(1, 0)}}
	found := []Finding{failure, failure}
	s.markCascades(found)
	if got := found[0].Evidence; len(got) != 1 || got[0].Fact != "Service db has no ready endpoints." {
		t.Errorf("got %v", got)
	}
}
