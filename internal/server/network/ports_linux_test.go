package network

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// A proxy that cannot reuse ports in TIME_WAIT stops once it has used each, which here takes 20 connections.
func TestShortConnectionsDoNotUseUpTheProxysPorts(t *testing.T) {
	f := newFixture(t, Config{})
	service := f.service("web", `ports: [{port: 80}]`)
	web := f.pod("web-pod")
	f.endpoints(service, web.addr)
	address := service.Spec.ClusterIP + ":80"
	f.expect(web.ns, "tcp", address, "web-pod")

	const portRange = "/proc/sys/net/ipv4/ip_local_port_range"
	before := must(os.ReadFile(portRange))
	if err := os.WriteFile(portRange, []byte("40000 40019"), 0); err != nil {
		t.Skip("the test's own network namespace cannot be tuned:", err)
	}
	defer func() { f.check(os.WriteFile(portRange, before, 0)) }()

	for range 50 {
		// A port can be reused after a second. Waiting out TIME_WAIT would take a minute.
		for attempt := 0; !strings.Contains(askAndCloseFirst(web.ns, address), "web-pod"); attempt++ {
			if attempt == 100 {
				t.Fatal("the proxy has no port left")
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// askAndCloseFirst leaves the proxy's side of the connection to the pod in TIME_WAIT.
func askAndCloseFirst(ns *os.File, address string) string {
	conn, err := dialFrom(ns, "tcp", address)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: web\r\n\r\n") // a failure shows in the answer
	answer := make([]byte, 1024)
	n, _ := conn.Read(answer)
	return string(answer[:n])
}
