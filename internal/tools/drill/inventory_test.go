package drill

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

var liveObjects = map[string]string{
	"deployments": `{"metadata":{"name":"web","namespace":"shop"},"spec":{"replicas":1,"selector":{},
		"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"name":"app"}]}}}}`,
	"services": `{"metadata":{"name":"web","namespace":"shop"},
		"spec":{"type":"ClusterIP","selector":{"app":"web"},"ports":[{"port":80,"protocol":"TCP"}]}}`,
	"ingresses": `{"metadata":{"name":"web","namespace":"shop"},
		"spec":{"ingressClassName":"alb","defaultBackend":{"service":{"name":"web","port":{"number":80}}}}}`,
}

// liveCluster serves liveObjects and a Namespace with AWS's gate on, but for the forbidden end of a URL.
func liveCluster(t *testing.T, forbidden string) kubernetes.Interface {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		resource := path.Base(r.URL.Path)
		if resource == forbidden {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		body := `{"apiVersion":"v1","kind":"Namespace",
			"metadata":{"name":"shop","labels":{"elbv2.k8s.aws/pod-readiness-gate-inject":"enabled"}}}`
		for name := range strings.FieldsSeq("Deployment StatefulSet DaemonSet Service Ingress IngressClass") {
			if kind := kube.KindNamed(name); kind.Plural == resource {
				body = `{"apiVersion":"` + kind.GroupVersion().String() + `","kind":"` + name + `List","items":[` +
					liveObjects[resource] + `]}`
			}
		}
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
}

func TestAClustersPathIsReadFromItsObjects(t *testing.T) {
	const url = "http://shop.test" // it is never dialled
	for name, tt := range map[string]struct {
		url, forbidden, path string
		gate                 bool
		note                 string
	}{
		"at a URL":                 {url: url, path: trafficpath.ALB, gate: true, note: "target-type"},
		"at the Service":           {path: trafficpath.KubeProxy},
		"the Namespace is closed":  {url: url, forbidden: "shop", path: "alb", note: "Namespace objects"},
		"the Ingresses are closed": {url: url, forbidden: "ingresses", path: "kube-proxy", note: "Ingress"},
	} {
		d := &Drill{options: Options{Namespace: "shop"}}
		d.options.URL, _ = ParseURL(tt.url)
		all, err := readInventory(t.Context(), liveCluster(t, tt.forbidden), d.options)
		if err != nil {
			t.Fatal(err)
		}
		d.target = all.workloads[0]
		d.endpoint, _ = all.endpointOf(d.target, d.options)
		if err := d.estimatePath(all); err != nil {
			t.Fatal(err)
		}
		noted := slices.ContainsFunc(d.path.Notes, func(note string) bool { return strings.Contains(note, tt.note) })
		if d.path.Name != tt.path || d.path.Gate.On != tt.gate || noted != (tt.note != "") {
			t.Errorf("%s: got %s with the gate %t and notes %q", name, d.path.Name, d.path.Gate.On, d.path.Notes)
		}
	}
}
