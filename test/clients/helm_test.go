//go:build linux

package clients

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// API-16
func TestHelm(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "helm")
	testenv.Need(t, "bash") // for the chart's test
	u := newUser(t)
	const chart = "testdata/chart"
	patience := "--timeout=" + testenv.Patience.String()

	u.run("helm", "install", "shop", chart, "--wait", patience)
	wantMatch(t, "migrated to v1", u.run("kubectl", "logs", "job/shop-migrate"))
	wantMatch(t, `shop +v1`, u.run("kubectl", "get", "banners"))
	wantMatch(t, `(?s)Phase: +Succeeded.*reached shop`, u.run("helm", "test", "shop", "--logs", patience))

	traffic := startLoad(u, "shop")
	traffic.awaitOnly("v1")
	u.run("helm", "upgrade", "shop", chart, "--set", "version=v2", "--wait", patience)
	traffic.awaitOnly("v2")
	wantMatch(t, "migrated to v2", u.run("kubectl", "logs", "job/shop-migrate"))

	// The new pods never get ready, so Helm gives up and goes back.
	out, err := u.try("helm", "upgrade", "shop", chart, "--set",
		"version=v3,warmUp=1h", "--no-hooks", "--rollback-on-failure", "--timeout=4s")
	wantMatch(t, "UPGRADE FAILED", out)
	if err == nil {
		t.Error("an upgrade that cannot get ready succeeded")
	}
	wantMatch(t, "--version=v2", u.run("kubectl", "get", "deployment/shop", "-o", "yaml"))

	u.run("helm", "rollback", "shop", "1", "--wait", patience)
	traffic.awaitOnly("v1")
	traffic.stop()
	t.Logf("answers by version: %v", traffic.answers)
	if len(traffic.lost) > 0 || traffic.answers["v3"] > 0 {
		t.Errorf("lost %d requests (%v); answers by version: %v",
			len(traffic.lost), traffic.lost[:min(5, len(traffic.lost))], traffic.answers)
	}
	wantMatch(t, `(?m)^5\s.*deployed.*Rollback to 1`, u.run("helm", "history", "shop"))

	u.run("helm", "uninstall", "shop", "--wait", patience)
	if left := u.run("kubectl", "get", "deployments,services,banners,secrets", "-o", "name"); left != "" {
		t.Errorf("uninstall left:\n%s", left)
	}
}

// load is a few clients that call a Service, each time on a new connection.
type load struct {
	t    *testing.T
	stop func()

	mu      sync.Mutex
	answers map[string]int
	lost    []error
	latest  string
	streak  int
}

func startLoad(u *user, name string) *load {
	service, err := u.cluster.Client.CoreV1().Services(u.namespace).Get(u.t.Context(), name, metav1.GetOptions{})
	must(u.t, err)
	client := &http.Client{
		Timeout: testenv.Patience, Transport: &http.Transport{DialContext: u.cluster.Dial, DisableKeepAlives: true},
	}
	ctx, cancel := context.WithCancel(u.t.Context())
	var clients sync.WaitGroup
	l := &load{t: u.t, answers: map[string]int{}, stop: func() { cancel(); clients.Wait() }}
	u.t.Cleanup(l.stop)
	for range 4 {
		clients.Go(func() {
			for pace := time.Tick(40 * time.Millisecond); ctx.Err() == nil; <-pace {
				l.record(askVersion(client, "http://"+service.Spec.ClusterIP+"/?time=20ms"))
			}
		})
	}
	return l
}

func askVersion(client *http.Client, url string) (string, error) {
	response, err := client.Post(url, "text/plain", strings.NewReader("order"))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %s", response.Status)
	}
	return response.Header.Get("X-Version"), err
}

func (l *load) record(version string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.lost = append(l.lost, err)
		return
	}
	if version != l.latest {
		l.latest, l.streak = version, 0
	}
	l.answers[version]++
	l.streak++
}

func (l *load) awaitOnly(version string) {
	l.t.Helper()
	testenv.Eventually(l.t, "answers from "+version+" alone", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.latest != version || l.streak < 30 {
			return fmt.Errorf("got %v and lost %d", l.answers, len(l.lost))
		}
		return nil
	})
}
