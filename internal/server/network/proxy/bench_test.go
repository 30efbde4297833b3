package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// BenchmarkRequest compares one keep-alive request sent straight to a pod, through
// each proxy, and through the standard library's. Client and pod are in the figures too.
func BenchmarkRequest(b *testing.B) {
	for _, way := range []string{"direct", "tcp", "http", "httputil"} {
		b.Run(way, func(b *testing.B) {
			f := newFixture(b, route.Safe)
			f.httpPod(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
			address := f.port.Begin(netip.Addr{}, nil).Address.String()
			switch way {
			case "tcp":
				address = f.tcpFront()
			case "http":
				address = f.httpFront()
			case "httputil":
				server := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{
					Scheme: "http", Host: address,
				}))
				b.Cleanup(server.Close)
				address = server.Listener.Addr().String()
			}
			client := f.httpClient(address)
			b.ReportAllocs()
			for b.Loop() {
				if got := client.do("GET", ""); got != "200 ok" {
					b.Fatal(got)
				}
			}
		})
	}
}
