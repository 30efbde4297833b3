package router

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func get(t *testing.T, url string) *http.Request {
	return httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
}

func TestOnlyATrustedProxyIsBelieved(t *testing.T) {
	trusted := Networks{netip.MustParsePrefix("10.0.0.0/8")}
	for _, tt := range []struct{ peer, hops, want string }{
		{"192.0.2.1:1", "198.51.100.1", "192.0.2.1 http"},
		{"10.0.0.1:1", "", "10.0.0.1 https"},
		{"10.0.0.1:1", "198.51.100.1", "198.51.100.1 https"},
		{"[::ffff:10.0.0.1]:1", "10.9.9.9, 198.51.100.1:5000, 10.0.0.2", "198.51.100.1 https"},
		{"10.0.0.1:1", "198.51.100.1, nonsense", "invalid IP https"},
	} {
		r := get(t, "/")
		r.RemoteAddr = tt.peer
		r.Header = http.Header{"X-Forwarded-For": strings.Split(tt.hops, ","), "X-Forwarded-Proto": {"https"}}
		if client := clientOf(r, trusted); fmt.Sprint(client.Addr, " ", client.Scheme) != tt.want {
			t.Errorf("%s with %q is %+v, want %s", tt.peer, tt.hops, client, tt.want)
		}
	}
}

func TestTheAccessLogHoldsNoCredentialsAndOnlyText(t *testing.T) {
	var log bytes.Buffer
	r := get(t, "http://shop.test/a%0A%1B%22%5C%FF;jsessionid=secret?token=secret")
	r.Header = http.Header{
		"Authorization": {"secret"}, "Cookie": {"secret"}, "Referer": {"secret"},
		"User-Agent": {"\u009b" + strings.Repeat("x", 1<<16)},
	}
	table := &Table{Fallback: &Rule{Route: Route{"Ingress", "default", "shop"}, Closed: true}}
	New(Config{AccessLog: &log}).Serve(httptest.NewRecorder(), r, table, nil)

	var entry struct {
		Client, Path, Route string
		Status              int
	}
	if err := json.Unmarshal(log.Bytes(), &entry); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(entry); got != "{192.0.2.1 /a%0A%1B%22%5C%FF shop 503}" {
		t.Errorf("the entry is %s", got)
	}
	line := strings.TrimSuffix(log.String(), "\n")
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if strings.Contains(line, "secret") || strings.ContainsFunc(line, unprintable) || len(line) > 2*maxLoggedField {
		t.Errorf("the line is %q", line)
	}
}

func TestMetricsKeepTheSeriesThatAreInUse(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := newMetrics(registry)
	observe := func(name string, status, at int) {
		m.observe(&exchange{rule: &Rule{Route: Route{Name: name}}, status: status, start: time.Unix(int64(at), 0)}, 0)
	}
	const rounds = maxSeries + 50
	for i := range rounds {
		observe(fmt.Sprint("gone", i), http.StatusOK, i)
		observe("busy", 520+i%70, i)
	}
	families, err := registry.Gather()
	if err != nil || len(families) != 2 {
		t.Fatal(families, err)
	}
	most := 0.0
	for _, family := range families {
		if len(family.Metric) != maxSeries {
			t.Errorf("%s has %d series, want %d", family.GetName(), len(family.Metric), maxSeries)
		}
		for _, metric := range family.Metric {
			most = max(most, metric.GetCounter().GetValue())
		}
	}
	if most != rounds {
		t.Errorf("the busy route has %v requests in one series, want %d", most, rounds)
	}
}

func TestOnlyThePodsSilenceRunsOutATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, client := io.Pipe()
		x := &exchange{
			ResponseWriter: httptest.NewRecorder(),
			rule:           &Rule{Timeouts: Timeouts{Send: 2 * time.Second, Read: 5 * time.Second}},
		}
		r := x.limit(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", body))
		defer x.limits.stop()
		time.AfterFunc(time.Hour, func() { client.Close() })
		_, _ = io.ReadAll(r.Body)
		for range 10 {
			time.Sleep(4 * time.Second)
			fmt.Fprint(x, "more")
		}
		last := time.Now()
		<-r.Context().Done()
		if waited := time.Since(last); waited != 5*time.Second || !errors.Is(context.Cause(r.Context()), errTimeout) {
			t.Errorf("the request ended %v after the last piece, with %v", waited, context.Cause(r.Context()))
		}

		r = x.limit(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("ab")))
		_, _ = r.Body.Read(make([]byte, 1))
		last = time.Now()
		<-r.Context().Done()
		if waited := time.Since(last); waited != 2*time.Second {
			t.Errorf("a pod that took no more of the body was given %v", waited)
		}
	})
}
