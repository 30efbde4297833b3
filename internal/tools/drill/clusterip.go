package drill

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// mayHoldCredentials reports whether the load carries anything of the user's beyond its paths.
func mayHoldCredentials(plan load.Plan) bool {
	return slices.ContainsFunc(plan.Mix(), func(request load.Plan) bool {
		return len(request.Header) > 0 || len(request.Body) > 0 || strings.Contains(request.Path, "?")
	})
}

// isPrivate reports whether an address means different hosts in different networks.
func isPrivate(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsPrivate() || sharedAddresses.Contains(address))
}

var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// reachesClusterIPs reports whether this machine's route to the cluster IPs ends in this cluster, and not in a VPN or
// another cluster with the same range. The proof is the API server's certificate at its own cluster IP.
func (d *Drill) reachesClusterIPs(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	trust, err := rest.TLSConfigFor(rest.AnonymousClientConfig(d.cluster.Config))
	if err != nil || trust == nil || trust.RootCAs == nil || trust.InsecureSkipVerify {
		return false
	}
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	api, err := d.client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err == nil {
		host = api.Spec.ClusterIP
	}
	if net.ParseIP(host) == nil {
		return false
	}
	conn, err := d.cluster.Dial(ctx, "tcp", net.JoinHostPort(host, "443"))
	if err != nil {
		return false
	}
	defer conn.Close()
	trust.ServerName = host
	return tls.Client(conn, trust).HandshakeContext(ctx) == nil
}
