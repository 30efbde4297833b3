package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/testkit/pebbletest"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// frontDoor has a chart for cert-manager, whose every path is guarded and redirected, and a Gateway with no HTTP.
const frontDoor = `
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: letsencrypt}
spec: {acme: {server: "https://unused.invalid/directory", solvers: [{http01: {ingress: {class: nginx}}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    cert-manager.io/cluster-issuer: letsencrypt
    nginx.ingress.kubernetes.io/whitelist-source-range: 192.0.2.0/24
spec:
  tls: [{hosts: [shop.test], secretName: shop-tls}, {hosts: [nowhere.test], secretName: lost-tls}]
  rules:
  - {host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: api}
spec:
  gatewayClassName: evenkeel
  listeners: [{name: https, port: 443, protocol: HTTPS, hostname: api.test, tls: {certificateRefs: [{name: api-tls}]}}]
`

func listenOnAnyPort(t *testing.T) (net.Listener, int) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// serialAt returns the serial number of the certificate that a client who trusts only the authority accepts.
func serialAt(t *testing.T, authority *pebbletest.Authority, port int, host string, status int) (serial string) {
	t.Helper()
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: authority.Roots}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, fmt.Sprint("127.0.0.1:", port))
		},
	}
	testenv.Eventually(t, "a certificate for "+host, func() error {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+host, nil)
		answer, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if answer.StatusCode != status {
			return errors.New(answer.Status)
		}
		serial = answer.TLS.PeerCertificates[0].SerialNumber.String()
		return nil
	})
	return serial
}

func awaitCommand(t *testing.T, c *testenv.Cluster, want string, args ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(args, " to say ", want), func() error {
		if out := c.Evenkeel(t, args...); !strings.Contains(out, want) {
			return errors.New(out)
		}
		return nil
	})
}

func TestCertificatesComeFromAnAuthorityAndOutlastABackup(t *testing.T) {
	t.Parallel()
	plain, httpPort := listenOnAnyPort(t)
	secure, httpsPort := listenOnAnyPort(t)
	authority := pebbletest.Start(t, httpPort, 24*time.Hour)
	flags := []string{
		"--runtime", "process", "--http-port", fmt.Sprint(httpPort), "--https-port", fmt.Sprint(httpsPort),
		"--acme-email", "ops@shop.test", "--acme-directory", authority.Directory, "--acme-ca", authority.CAFile,
	}
	c := testenv.Start(t, "--runtime", "process")
	c.Down(t)
	plain.Close()
	testenv.MustFail(t, c.Command(append([]string{"up", "-d"}, flags...)...), 2,
		fmt.Sprintf("--https-port %d: the port is in use", httpsPort))
	secure.Close()
	c.Up(t, flags...)

	c.Apply(t, frontDoor)
	serial := serialAt(t, authority, httpsPort, "shop.test", http.StatusForbidden)
	serialAt(t, authority, httpsPort, "api.test", http.StatusNotFound)
	awaitCommand(t, c, "Certificate secret/shop-tls for shop.test: valid until", "status")
	awaitCommand(t, c, "could not validate nowhere.test", "status")
	awaitCommand(t, c, "could not validate nowhere.test", "kubectl", "get", "events")

	readAccount := []string{"kubectl", "-n", acme.Namespace, "get", "secret", acme.AccountSecret, "-ojsonpath={.data}"}
	account, archive := c.Evenkeel(t, readAccount...), filepath.Join(t.TempDir(), "backup.tar.gz")
	c.Evenkeel(t, "backup", archive)
	c.Evenkeel(t, "down", "--purge")
	c.Evenkeel(t, "restore", archive)
	c.Up(t)
	if serialAt(t, authority, httpsPort, "shop.test", http.StatusForbidden) != serial {
		t.Error("the restored cluster serves another certificate")
	}
	c.Evenkeel(t, "kubectl", "delete", "secret", "api-tls")
	awaitCommand(t, c, "api-tls", "kubectl", "get", "secrets")
	if c.Evenkeel(t, readAccount...) != account {
		t.Error("the restored cluster has another account")
	}
}
