package graph

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestRoutesAreReadFromWhateverAClusterOffers(t *testing.T) {
	const (
		routes  = "v1beta1/namespaces/shop/httproutes"
		gateway = "v1beta1/namespaces/infra/gateways/edge"
		edge    = `{"metadata": {"name": "edge", "namespace": "infra"},
			"spec": {"listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}]}}`
		refused = `{"parentRef": {"name": "edge", "namespace": "infra"}, "conditions": [
			{"type": "Accepted", "status": "False", "message": "too many routes", "observedGeneration": %d}]}`
	)
	route := func(status string) string {
		return `{"items": [{"metadata": {"name": "web", "namespace": "shop", "generation": 2},
			"spec": {"parentRefs": [{"name": "edge", "namespace": "infra"}]},
			"status": {"parents": [` + status + `]}}]}`
	}
	for name, tt := range map[string]struct {
		served    map[string]string
		otherwise int
		want      string
	}{
		"no definitions":    {nil, 404, "[]"},
		"no rights":         {nil, 403, "[HTTPRoute GRPCRoute Gateway]"},
		"an older version":  {map[string]string{routes: route(""), gateway: edge}, 404, "[] true no listener of"},
		"a missing Gateway": {map[string]string{routes: route("")}, 404, "[] false no controller has accepted"},
		"the controller's word": {
			map[string]string{routes: route(fmt.Sprintf(refused, 2))}, 404, "[] true Gateway infra/edge does not",
		},
		"a stale word": {map[string]string{routes: route(fmt.Sprintf(refused, 1))}, 404, "[]"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, found := tt.served[strings.TrimPrefix(r.URL.Path, "/apis/"+GatewayGroup+"/")]
			if !found {
				w.WriteHeader(tt.otherwise)
			}
			_, _ = io.WriteString(w, body)
		}))
		client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
		read, err := ListGatewayAPI(t.Context(), client, "shop", false)
		server.Close()
		testkit.Must(t, err)
		got := fmt.Sprint(read.Forbidden)
		for _, route := range FromObjects(read.Objects).GatewayRoutes {
			for _, fault := range route.ParentFaults() {
				got += fmt.Sprint(" ", fault.Certain, " ", fault.Message)
			}
		}
		if !strings.HasPrefix(got, tt.want) || (tt.want == "[]") != (got == "[]") {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}
