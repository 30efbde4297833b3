package registry

import (
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestRoutesStoredAsCustomResourcesOpenWhole(t *testing.T) {
	const rules = `rules: [{backendRefs: [{name: web, port: 80}]}]`
	records := map[string]struct{ content, kept string }{
		"plain":          {`spec: {` + rules + `}`, ""},
		"foreign-status": {`spec: {` + rules + `}, status: {parents: none}`, ""},
		"unknown-field":  {`spec: {guard: basic, ` + rules + `}`, `"guard":"basic"`},
		"wrong-type":     {`spec: {hostnames: 7, ` + rules + `}`, `"hostnames":7`},
	}
	file := filepath.Join(t.TempDir(), "store.db")
	earlier, err := store.Open(file, storeSchema{})
	testkit.Must(t, err)
	for name, record := range records {
		object := &unstructured.Unstructured{}
		testkit.Must(t, yaml.Unmarshal([]byte(`{apiVersion: gateway.networking.k8s.io/v1beta1, kind: HTTPRoute, `+
			`metadata: {namespace: default, name: `+name+`, uid: `+name+`, labels: {a: b}}, `+record.content+`}`),
			object))
		key := store.Key{Resource: "httproutes.gateway.networking.k8s.io", Namespace: "default", Name: name}
		testkit.Must(t, earlier.Write(func(tx *store.Tx) error { return tx.Put(key, object) }))
	}
	testkit.Must(t, earlier.Close())

	// The second round reads what a write of the status has made of them.
	for range 2 {
		r, err := Open(file, slog.New(slog.DiscardHandler))
		testkit.Must(t, err)
		for name, record := range records {
			route, err := r.HTTPRoutes.UpdateStatus("default", name, func(route *gatewayv1.HTTPRoute) error {
				route.Status.Parents = []gatewayv1.RouteParentStatus{{ControllerName: "a.test/a"}}
				return nil
			})
			testkit.Must(t, err)
			kept := route.Annotations[support.StoredSpecAnnotation]
			keptRightly := strings.Contains(kept, record.kept) && (kept == "") == (record.kept == "")
			if !keptRightly || route.Labels["a"] != "b" || route.Spec.Rules[0].BackendRefs[0].Name != "web" {
				encoded, _ := json.Marshal(route)
				t.Errorf("%s opened as %s", name, encoded)
			}
		}
		testkit.Must(t, r.Close())
	}
}

func TestAGatewayKeepsItsAddressAndNoServiceGetsIt(t *testing.T) {
	r := InMemory()
	defer r.Close()
	named := metav1.ObjectMeta{Namespace: "default", Name: "edge"}
	_, err := r.Gateways.Create(&gatewayv1.Gateway{ObjectMeta: named, Spec: gatewayv1.GatewaySpec{
		GatewayClassName: "a", Listeners: []gatewayv1.Listener{{Name: "web", Port: 80, Protocol: "HTTP"}},
	}})
	testkit.Must(t, err)
	assign := func() string {
		testkit.Must(t, r.AssignGatewayAddress("default", "edge"))
		gateway, _ := r.Gateways.Get("default", "edge")
		return gatewayapi.AddressOf(gateway).String()
	}
	address := assign()
	if again := assign(); again != address {
		t.Errorf("the address went from %s to %s", address, again)
	}
	_, err = r.Services.Create(&corev1.Service{
		ObjectMeta: named, Spec: corev1.ServiceSpec{ClusterIP: address, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	if err == nil || !strings.Contains(err.Error(), "already allocated") {
		t.Errorf("a Service that asks for %s got %v", address, err)
	}
}
