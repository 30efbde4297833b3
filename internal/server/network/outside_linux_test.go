package network

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
)

func TestEgressConnectsOnlyIfTheServerDoes(t *testing.T) {
	const database = outsideAddr + ":5432"
	f := newFixture(t, Config{Settings: Settings{AllowEgress: true}})
	f.serveName(f.host, outsideAddr+":8080", "outside-server")
	client := f.pod("client")
	awaitGate := func() {
		f.expect(client.ns, "tcp", outsideAddr+":8080", "outside-server")
		f.expect(client.ns, "tcp", database, refused)
	}
	awaitGate()
	f.stop()
	f.start(Config{Settings: Settings{AllowEgress: true}})
	awaitGate()
	for _, from := range []*os.File{client.ns, nil} {
		if _, err := dialFrom(from, "tcp", database); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("a port that is down gave %v", err)
		}
	}

	// A link with nobody at its far end.
	f.check(netns.Do(f.host, func() error {
		link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "near"}, PeerName: "far"}
		if err := netlink.LinkAdd(link); err != nil {
			return err
		}
		near := must(netlink.LinkByName("near"))
		return errors.Join(netlink.LinkSetUp(near), netlink.LinkSetUp(must(netlink.LinkByName("far"))),
			netlink.AddrAdd(near, must(netlink.ParseAddr("198.51.100.1/24"))))
	}))
	err := netns.Do(client.ns, func() error {
		_, err := net.DialTimeout("tcp", "198.51.100.2:5432", 300*time.Millisecond)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("a host that is silent gave %v", err)
	}

	// The server greets only its first connection, so that must be the client's.
	listener := netnstest.Listen(f, f.host, database)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, "first")
			conn.Close()
		}
	}()
	conn := must(dialFrom(client.ns, "tcp", database))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if greeting, err := io.ReadAll(conn); string(greeting) != "first" {
		t.Errorf("got %q, %v", greeting, err)
	}
}
