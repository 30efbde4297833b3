package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

func TestTraceNamesThePodAndWhatBecameOfTheDelivery(t *testing.T) {
	answering := func(f *fixture) { f.httpPod(func(http.ResponseWriter, *http.Request) {}) }
	hangingUp := func(f *fixture) {
		f.httpPod(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	}
	refusingFirst := func(f *fixture) {
		answering(f)
		f.refusingPod()
		f.port.Begin(netip.Addr{}, nil).End() // takes the answering pod's turn
	}
	tcp, perRequest := (*fixture).tcpFront, (*fixture).httpFront
	for name, tt := range map[string]struct {
		mode  route.Mode
		pods  func(*fixture)
		front func(*fixture) string
		want  []string // request id, pod and failure
	}{
		"a connection":         {route.Kubernetes, answering, tcp, []string{",1,"}},
		"a refused connection": {route.Kubernetes, (*fixture).refusingPod, tcp, []string{",1,", ",1,refused"}},
		"a second try":         {route.Safe, refusingFirst, tcp, []string{",2,", ",2,refused", ",1,"}},
		"a request":            {route.Kubernetes, answering, perRequest, []string{"r1,1,"}},
		"a refused request": {
			route.Kubernetes, (*fixture).refusingPod, perRequest, []string{"r1,1,", "r1,1,refused"},
		},
		"a hang-up": {route.Kubernetes, hangingUp, perRequest, []string{"r1,1,", "r1,1,no-answer"}},
		"no pod":    {route.Kubernetes, func(*fixture) {}, perRequest, []string{"r1,,no-pod"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tt.mode)
			tt.pods(f)
			take, stop, _ := f.proxy.Trace(f.port.Service)
			defer stop()
			takeOther, stopOther, _ := f.proxy.Trace(types.NamespacedName{Name: "other"})
			defer stopOther()

			// A refusal can reach the client before Dial returns.
			conn, err := net.Dial("tcp", tt.front(f))
			if err == nil {
				f.adopt(conn, nil)
				fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: web\r\nX-Request-Id: r1\r\nConnection: close\r\n\r\n")
				_, _ = io.ReadAll(conn)
			}
			var got []string
			for _, delivery := range take().Deliveries {
				got = append(got, fmt.Sprintf("%s,%s,%s", delivery.RequestID, delivery.UID, delivery.Failure))
				if err == nil && delivery.Client.String() != conn.LocalAddr().String() {
					t.Errorf("got the client %s, want %s", delivery.Client, conn.LocalAddr())
				}
			}
			if !slices.Equal(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
			if others := takeOther().Deliveries; len(others) > 0 {
				t.Errorf("another Service's trace got %v", others)
			}
		})
	}
}

func TestTracesAreBoundedAndCostNothingOnceClosed(t *testing.T) {
	f := newFixture(t, route.Kubernetes)
	tries := attempts{proxy: f.proxy, port: f.port, header: http.Header{"X-Request-Id": {strings.Repeat("x", 999)}}}
	take, stop, _ := f.proxy.Trace(f.port.Service)
	for range maxUnreadDeliveries + 5 {
		tries.trace(nil, "")
	}
	batch := take()
	if len(batch.Deliveries) != maxUnreadDeliveries || batch.Dropped != 5 {
		t.Errorf("kept %d deliveries and dropped %d", len(batch.Deliveries), batch.Dropped)
	}
	if id := batch.Deliveries[0].RequestID; len(id) != maxRequestIDBytes {
		t.Errorf("kept an id of %d bytes", len(id))
	}
	stop()
	if allocations := testing.AllocsPerRun(100, func() { tries.trace(nil, "") }); allocations > 0 {
		t.Errorf("with no trace open, a delivery takes %v allocations", allocations)
	}
	for i := range MaxTraces + 1 {
		if _, _, ok := f.proxy.Trace(f.port.Service); ok != (i < MaxTraces) {
			t.Errorf("trace number %d opened: %t", i+1, ok)
		}
	}
}
