package drill

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

func TestAClusterIPIsUsedOnlyWithProofAndWithoutCredentials(t *testing.T) {
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "127.0.0.1"}}`)
	}))
	defer api.Close()
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	config := &rest.Config{Host: api.URL}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	service := &corev1.Service{}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "10.0.0.5"}, {IP: "192.0.2.5"}}

	const inside, private, public = "10.96.0.7:80", "10.0.0.5:80", "192.0.2.5:80"
	token := http.Header{"Authorization": {"secret"}}
	for name, tt := range map[string]struct {
		answers *httptest.Server
		plan    load.Plan
		want    []string
	}{
		"inside":            {api, load.Plan{}, []string{inside, private, public}},
		"another network":   {stranger, load.Plan{}, []string{private, public}},
		"a header":          {api, load.Plan{Header: token}, []string{public}},
		"a header in a mix": {api, load.Plan{Requests: []load.Request{{}, {Header: token}}}, []string{public}},
		"a query":           {api, load.Plan{Path: "/?key=secret"}, []string{public}},
	} {
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, tt.answers.Listener.Addr().String())
		}
		d := &Drill{cluster: Cluster{Config: config, Dial: dial}, plan: tt.plan, endpoint: &endpoint{service: service}}
		var err error
		d.client, err = d.cluster.client()
		testkit.Must(t, err)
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
