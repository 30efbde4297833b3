package drill

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// drillOfMockCluster has an API server on loopback. Its cluster IPs lead there too, or to the stranger if there is one.
func drillOfMockCluster(t *testing.T, stranger *httptest.Server) *Drill {
	t.Helper()
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "127.0.0.1"}}`)
	}))
	t.Cleanup(api.Close)
	config := &rest.Config{Host: api.URL}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(stranger, api).Listener.Addr().String())
	}
	d := &Drill{cluster: Cluster{Config: config, Dial: dial}}
	var err error
	d.client, err = d.cluster.client()
	testkit.Must(t, err)
	return d
}

func TestLoadOnARealClusterComesFromAPodOnlyIfItMust(t *testing.T) {
	web := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.9"}}
	web.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "shop.example"}}
	for _, open := range []string{"10.96.0.9:80", "shop.example:80", ""} {
		d := drillOfMockCluster(t, nil)
		d.endpoint = &endpoint{service: web, port: corev1.ServicePort{Port: 80}}
		d.source = &load.Local{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			if address != open {
				return nil, syscall.EHOSTUNREACH
			}
			conn, _ := net.Pipe()
			return conn, nil
		}}
		d.aimAtService(t.Context())
		if d.fromPod != (open == "") || d.plan.Address != cmp.Or(open, "10.96.0.9:80") {
			t.Errorf("with %q open, the load goes to %s, from a pod: %t", open, d.plan.Address, d.fromPod)
		}
	}
}

func TestAClusterIPIsUsedOnlyWithProofAndWithoutCredentials(t *testing.T) {
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	service := &corev1.Service{}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "10.0.0.5"}, {IP: "192.0.2.5"}}

	const inside, private, public = "10.96.0.7:80", "10.0.0.5:80", "192.0.2.5:80"
	token := http.Header{"Authorization": {"secret"}}
	for name, tt := range map[string]struct {
		stranger *httptest.Server
		plan     load.Plan
		want     []string
	}{
		"inside":            {nil, load.Plan{}, []string{inside, private, public}},
		"another network":   {stranger, load.Plan{}, []string{private, public}},
		"a header":          {nil, load.Plan{Header: token}, []string{public}},
		"a header in a mix": {nil, load.Plan{Requests: []load.Request{{}, {Header: token}}}, []string{public}},
		"a query":           {nil, load.Plan{Path: "/?key=secret"}, []string{public}},
	} {
		d := drillOfMockCluster(t, tt.stranger)
		d.plan, d.endpoint = tt.plan, &endpoint{service: service}
		if got := d.waysIn(t.Context(), inside, "80"); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}

func TestPortsBehindAMeshAreNotWatched(t *testing.T) {
	for sidecar, watched := range map[string]bool{"logger": true, "istio-proxy": false} {
		d := &Drill{nearPods: true}
		spec := corev1.PodSpec{InitContainers: []corev1.Container{{Name: sidecar}}}
		d.distrustMeshedPorts([]*corev1.Pod{{Spec: spec}})
		if d.nearPods != watched || (len(d.notes) == 0) != watched {
			t.Errorf("%s: watched is %t, with the notes %q", sidecar, d.nearPods, d.notes)
		}
	}
}
