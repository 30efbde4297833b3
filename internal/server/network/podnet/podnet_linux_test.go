package podnet

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestMain(m *testing.M) { netnstest.Main(m) }

func open(t *testing.T, ns *os.File) (n *Network) {
	t.Helper()
	testkit.Must(t, netns.Do(ns, func() (err error) { n, err = Open(); return err }))
	t.Cleanup(n.Close)
	return n
}

func attach(t *testing.T, n *Network) (*os.File, netip.Addr) {
	t.Helper()
	ns := netnstest.New(t)
	addr, err := n.Attach(ns)
	testkit.Must(t, err)
	return ns, addr
}

func connect(from *os.File, to netip.Addr) error {
	return netns.Do(from, func() error {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(to, 80).String(), time.Minute)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

func TestPodsReachEachOtherAndClusterIPs(t *testing.T) {
	cluster := netnstest.New(t)
	n := open(t, cluster)
	a, addrA := attach(t, n)
	b, addrB := attach(t, n)
	service := netip.MustParseAddr("10.96.3.4")
	netnstest.Listen(t, a, ":80")
	netnstest.Listen(t, b, ":80")
	netnstest.Listen(t, cluster, service.String()+":80")
	for _, from := range []*os.File{cluster, a, b} {
		for _, to := range []netip.Addr{addrA, addrB, service} {
			if err := connect(from, to); err != nil {
				t.Error(err)
			}
		}
		if err := connect(from, service.Next()); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a cluster IP with no listener gave %v, want a refusal", err)
		}
	}
}

func TestDeadPodIsUnreachableAndItsAddressRests(t *testing.T) {
	cluster := netnstest.New(t)
	n := open(t, cluster)
	attach(t, n)
	ns, dead := attach(t, n)
	ns.Close()
	n.Release(dead)
	if _, next := attach(t, open(t, cluster)); next != dead.Next() {
		t.Errorf("after a restart the next pod got %s, want %s", next, dead.Next())
	}
	// The kernel frees a namespace in its own time, and until then the address refuses.
	if err := connect(cluster, dead); !errors.Is(err, syscall.EHOSTUNREACH) && !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a dead pod's address gave %v, want unreachable", err)
	}
}

func TestOpenRefusesANamespaceInUse(t *testing.T) {
	pod, _ := attach(t, open(t, netnstest.New(t)))
	if err := netns.Do(pod, func() error { _, err := Open(); return err }); err == nil {
		t.Error("Open changed a namespace that has routes of its own")
	}
}

func TestPoolGoesRoundAndRunsOut(t *testing.T) {
	p := newPool(netip.MustParsePrefix("10.244.0.0/29"), addressing.Gateway)
	var got []byte
	for addr, err := p.take(); err == nil; addr, err = p.take() {
		got = append(got, addr.As4()[3])
		if len(got) == 1 {
			delete(p.taken, addr)
		}
	}
	if want := []byte{2, 3, 4, 5, 6, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
