package follow

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestPodsThatWentUnseenAreGone(t *testing.T) {
	cluster := func(pod string) func(*http.Request) string {
		return func(r *http.Request) string {
			switch {
			case r.URL.Query().Has("watch"):
				<-r.Context().Done()
			case r.URL.Path == "/api/v1/events":
				return `{"apiVersion": "v1", "kind": "EventList", "items": [
					{"involvedObject": {"kind": "Pod", "name": "early", "uid": "early"}, "reason": "Started",
					 "lastTimestamp": "2020-01-01T00:00:00Z"},
					{"involvedObject": {"kind": "Pod", "name": "second", "uid": "second"}, "reason": "Started",
					 "lastTimestamp": "2020-01-01T00:00:01Z"}]}`
			case r.URL.Path == "/api/v1/pods":
				return fmt.Sprintf(`{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata":
					{"name": %q, "uid": %[1]q, "creationTimestamp": "2020-01-02T00:00:00Z"}}]}`, pod)
			}
			return `{"apiVersion": "v1", "kind": "APIResourceList", "resources": [{"name": "pods/timeline"}]}`
		}
	}
	f := New(Scope{Selector: labels.Everything(), Recall: true})
	defer f.Close()
	for _, pod := range []string{"first", "second"} {
		testkit.Must(t, f.Connect(t.Context(), clientOf(t, cluster(pod)), nil))
	}
	var got []string
	for _, history := range f.Inferred(time.Time{}) {
		got = append(got, fmt.Sprint(history.Name, " gone=", history.Gone, " recalled=", history.Recalled))
	}
	want := []string{
		"early gone=true recalled=true", "first gone=true recalled=false", "second gone=false recalled=false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
