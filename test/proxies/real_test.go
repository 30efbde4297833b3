//go:build linux

package proxies_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// checked are the paths whose real proxies can be run. Their pods have the same names.
var checked = []string{trafficpath.IngressNginx, trafficpath.HAProxy, trafficpath.Traefik}

// realProxy is a pod of testdata/proxies.yaml.
type realProxy struct {
	name, ip string
	dial     load.Dialer
	// slots are haproxy's servers, in order. One that is out of service is empty, and is not used again.
	slots []string
	// certificate and key are never used, but without them traefik pauses at every change to make its own.
	certificate, key []byte
}

func applyProxies(t *testing.T, c *testenv.Cluster) {
	testenv.Need(t, "haproxy")
	testenv.Need(t, "traefik")
	debian := filepath.Join(testenv.Need(t, "nginx"), "../../..")
	if _, err := os.Stat(filepath.Join(debian, "usr/lib/nginx/modules/ngx_http_lua_module.so")); err != nil {
		testenv.Missing(t, "nginx's Lua module")
	}
	c.Apply(t, strings.ReplaceAll(readFile(t, "testdata/proxies.yaml"), "$DEBIAN", debian))
}

func awaitProxy(t *testing.T, c *testenv.Cluster, name string) *realProxy {
	proxy := &realProxy{name: name, dial: c.Dial}
	if name == trafficpath.Traefik {
		var err error
		proxy.certificate, proxy.key, err = cert.GenerateSelfSignedCertKey("web", nil, nil)
		testenv.Must(t, err)
	}
	testenv.Eventually(t, name, func() error {
		pod, err := c.Client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if pod.Status.PodIP == "" {
			return fmt.Errorf("its pod has no address: %+v", pod.Status)
		}
		proxy.ip = pod.Status.PodIP
		return proxy.setEndpoints(t.Context(), nil)
	})
	return proxy
}

func (p *realProxy) address() string { return net.JoinHostPort(p.ip, "8000") }
func (p *realProxy) control() string { return net.JoinHostPort(p.ip, "8001") }

func (p *realProxy) setEndpoints(ctx context.Context, addresses []string) error {
	switch p.name {
	case trafficpath.IngressNginx:
		_, err := p.call(ctx, http.MethodPut, "/", strings.Join(addresses, " "))
		return err
	case trafficpath.Traefik:
		return p.configureTraefik(ctx, addresses)
	default:
		_, err := p.command(ctx, p.assignSlots(addresses))
		return err
	}
}

// configureTraefik waits until the change is in force, since traefik answers before that.
func (p *realProxy) configureTraefik(ctx context.Context, addresses []string) error {
	if _, err := p.call(ctx, http.MethodPut, "/api/providers/rest", p.traefikRoutes(addresses)); err != nil {
		return err
	}
	return testenv.Await(func() error {
		reply, err := p.call(ctx, http.MethodGet, "/api/http/services/web@rest", "")
		if ctx.Err() != nil {
			return nil // the test is over
		}
		lacks := slices.ContainsFunc(addresses, func(address string) bool { return !strings.Contains(reply, address) })
		if lacks || strings.Count(reply, `"url"`) != len(addresses) {
			return fmt.Errorf("traefik has %s", reply)
		}
		return err
	})
}

func (p *realProxy) traefikRoutes(addresses []string) string {
	var servers []string
	for _, address := range addresses {
		servers = append(servers, fmt.Sprintf(`{"url": %q}`, "http://"+address))
	}
	return fmt.Sprintf(`{"http": {
		"routers": {"web": {"entryPoints": ["web"], "rule": "PathPrefix(\"/\")", "service": "web"}},
		"services": {"web": {"loadBalancer": {"servers": [%s]}}}
	}, "tls": {"stores": {"default": {"defaultCertificate": {"certFile": %q, "keyFile": %q}}}}}`,
		strings.Join(servers, ","), p.certificate, p.key)
}

// assignSlots returns the commands of haproxy's runtime API that leave it with these addresses.
func (p *realProxy) assignSlots(addresses []string) []string {
	var commands []string
	for _, address := range addresses {
		if slices.Contains(p.slots, address) {
			continue
		}
		p.slots = append(p.slots, address)
		host, port, _ := net.SplitHostPort(address)
		server := fmt.Sprintf("set server pods/slot%d", len(p.slots))
		commands = append(commands, server+" addr "+host+" port "+port, server+" state ready")
	}
	for i, address := range p.slots {
		if address != "" && !slices.Contains(addresses, address) {
			p.slots[i] = ""
			commands = append(commands, fmt.Sprintf("set server pods/slot%d state maint", i+1))
		}
	}
	return commands
}

const maxReplyBytes = 1 << 16

func (p *realProxy) command(ctx context.Context, commands []string) (string, error) {
	conn, err := p.dial(ctx, "tcp", p.control())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	fmt.Fprintln(conn, strings.Join(append(commands, "show version"), "; "))
	reply, err := io.ReadAll(io.LimitReader(conn, maxReplyBytes))
	if strings.Contains(string(reply), "No such server") {
		return "", fmt.Errorf("haproxy has run out of slots: %s", reply)
	}
	return string(reply), err
}

// established fails while haproxy would take a pod out at its first failed check, as it does a new one.
// A pod in production is long past that.
func (p *realProxy) established(ctx context.Context) error {
	if p.name != trafficpath.HAProxy {
		return nil
	}
	stats, err := p.command(ctx, []string{"show stat"})
	if strings.Contains(stats, ",UP ") { // such as "UP 1/3"
		return errors.New("a pod is still on probation")
	}
	return err
}

func (p *realProxy) call(ctx context.Context, method, path, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+p.control()+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DialContext: p.dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s: %s", p.name, response.Status, reply)
	}
	return string(reply), err
}
