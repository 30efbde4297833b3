package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

func (f *fixture) say(from, to net.Conn, text string) {
	f.Helper()
	must(io.WriteString(from, text))
	f.hear(to, text)
}

func (f *fixture) hear(conn net.Conn, want string) {
	f.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		f.Fatalf("heard %q (%v), want %q", got, err, want)
	}
}

// connected joins a client to pod 1.
func (f *fixture) connected() (client, server *net.TCPConn) {
	pod := f.listen()
	f.route(pod.Addr())
	return f.adopt(net.Dial("tcp", f.tcpFront())), f.adopt(pod.Accept())
}

func TestLargeTransferAndHalfClose(t *testing.T) {
	f := newFixture(t, route.Safe)
	client, server := f.connected()
	sent := bytes.Repeat([]byte("0123456789"), 1<<19)
	go func() { _, _ = client.Write(sent); _ = client.CloseWrite() }()
	received := must(io.ReadAll(server))
	go func() { _, _ = server.Write(received); server.Close() }()
	if !bytes.Equal(must(io.ReadAll(client)), sent) {
		t.Error("the data changed on its way")
	}
}

func TestAResetIsPassedOn(t *testing.T) {
	f := newFixture(t, route.Safe)
	client, server := f.connected()
	f.say(server, client, "half an ans")
	Reset(server)
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client got %v, want a reset", err)
	}
}

func TestARefusalIsRetriedOnlyInSafeMode(t *testing.T) {
	for mode, want := range map[route.Mode]int{route.Safe: 4, route.Kubernetes: 2} {
		f := newFixture(t, mode)
		f.refusingPod()
		pod := f.listen()
		f.route(pod.Addr())
		go func() {
			for conn, err := pod.Accept(); err == nil; conn, err = pod.Accept() {
				conn.Close()
			}
		}()
		front, served := f.tcpFront(), 0
		for range 4 {
			if conn, err := net.Dial("tcp", front); err == nil {
				if _, err := io.ReadAll(f.adopt(conn, nil)); err == nil {
					served++
				}
			}
		}
		if served != want {
			t.Errorf("%s mode served %d of 4, want %d", mode, served, want)
		}
	}
}

func TestSilentPodsAreLeftAndThenGivenTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t, route.Safe)
	pod := f.listen()
	f.route(pod.Addr())
	f.route(pod.Addr())
	dials := 0
	f.dial = func(ctx context.Context, _ netip.AddrPort) error {
		if dials++; dials <= 2 {
			<-ctx.Done()
		} else if deadline, _ := ctx.Deadline(); time.Until(deadline) <= acceptTimeout {
			t.Error("the second round is as hasty as the first")
		}
		return ctx.Err()
	}
	client := f.adopt(net.Dial("tcp", f.tcpFront()))
	f.say(client, f.adopt(pod.Accept()), "hello")
}

func TestDrainWaitsForTheReplyAndLeavesTheConnectionOpen(t *testing.T) {
	t.Parallel()
	f := newFixture(t, route.Safe)
	client, server := f.connected()
	f.say(client, server, "question")
	f.expectHeld("1")
	f.say(server, client, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nans")
	f.expectHeld("1")
	f.say(server, client, "wer")
	f.expectDrained("1")
	f.say(client, server, "more")
}

func TestStreamsDoNotHoldADrain(t *testing.T) {
	for name, opening := range map[string][2]string{
		"WebSocket": {"GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 101 Switching Protocols\r\n\r\n"},
		"HTTP/2":    {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "settings"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, route.Safe)
			client, server := f.connected()
			f.say(client, server, opening[0])
			f.say(server, client, opening[1])
			f.say(client, server, "a frame that needs no answer")
			f.expectDrained("1")
			f.say(server, client, "goodbye")
		})
	}
}

func TestASilentConnectionMovesToAnotherPod(t *testing.T) {
	for name, then := range map[string]func(f *fixture, client, old *net.TCPConn, next net.Listener){
		"the client speaks": func(f *fixture, client, old *net.TCPConn, next net.Listener) {
			must(io.WriteString(client, "request"))
			f.hear(f.adopt(next.Accept()), "request")
			if leaked := must(io.ReadAll(old)); len(leaked) > 0 {
				f.Errorf("the drained pod got %q", leaked)
			}
		},
		"the pod dies": func(f *fixture, client, old *net.TCPConn, next net.Listener) {
			Reset(old)
			f.say(client, f.adopt(next.Accept()), "request")
		},
		"the pod greets": func(f *fixture, client, old *net.TCPConn, next net.Listener) {
			must(io.WriteString(old, "old greeting"))
			f.say(f.adopt(next.Accept()), client, "new greeting")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, route.Safe)
			client, old := f.connected()
			next := f.listen()
			f.route(next.Addr())
			f.expectDrained("1")
			then(f, client, old, next)
		})
	}
}

func TestUDPStaysWithAPodUntilItsRouteGoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, route.Safe)
	socket := func() *net.UDPConn {
		conn := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	addPod := func() {
		pod := socket()
		name := f.route(pod.LocalAddr())
		go func() {
			for _, from, err := pod.ReadFrom(make([]byte,
				1)); err == nil; _, from, err = pod.ReadFrom(make([]byte, 1)) {
				_, _ = pod.WriteTo([]byte(name), from)
			}
		}()
	}
	front := socket()
	go f.proxy.ServeUDP(t.Context(), front, func(netip.AddrPort) *route.Port { return f.port })
	client := must(net.Dial("udp", front.LocalAddr().String()))
	defer client.Close()
	_ = client.SetDeadline(time.Now().Add(patience))

	addPod()
	f.say(client, client, "1")
	addPod()
	f.say(client, client, "1")
	f.say(client, client, "1")
	f.expectDrained("1")
	f.say(client, client, "2")
}
