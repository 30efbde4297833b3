package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// udpIdleLimit is below the 30 s for which the kernel remembers where a redirected datagram was going.
	udpIdleLimit = 20 * time.Second
	// maxUDPSessions is for each listener. Past it the session that has been idle longest makes room.
	maxUDPSessions = 1024
	// lastAnswersLimit is how long answers are passed on after the listener's read deadline.
	lastAnswersLimit = 2 * time.Second
)

// udpSession keeps one client with one backend, and gives that backend an address to answer.
type udpSession struct {
	backend  *net.UDPConn
	port     *route.Port
	flow     *route.Flow
	account  *account
	lastUsed time.Time // guarded by udpRelay.mu
}

type udpRelay struct {
	proxy    *Proxy
	listener *net.UDPConn
	portFor  func(client netip.AddrPort) *route.Port
	guard    Guard

	running  sync.WaitGroup
	mu       sync.Mutex
	sessions map[netip.AddrPort]*udpSession
	// retired holds sessions whose route went, while their last answers may still come.
	retired map[*udpSession]struct{}
}

// ServeUDP relays listener's datagrams until it is closed. portFor says where a new client's go; nil drops them.
// A read deadline ends it too, after a wait for the last answers.
func (p *Proxy) ServeUDP(ctx context.Context, listener *net.UDPConn, portFor func(client netip.AddrPort) *route.Port) {
	r := &udpRelay{proxy: p, listener: listener, portFor: portFor, guard: guardOf(ctx),
		sessions: map[netip.AddrPort]*udpSession{}, retired: map[*udpSession]struct{}{}}
	defer r.stop()
	data := make([]byte, bufferSize)
	for {
		n, client, err := listener.ReadFromUDPAddrPort(data)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			r.awaitAnswers()
			return
		}
		if err != nil {
			continue
		}
		if session := r.session(ctx, client); session != nil {
			session.flow.HoldFor(quietPeriod)
			_, _ = session.backend.Write(data[:n]) // a datagram may be lost
		}
	}
}

func (r *udpRelay) session(ctx context.Context, client netip.AddrPort) *udpSession {
	r.mu.Lock()
	defer r.mu.Unlock()
	session := r.sessions[client]
	if session != nil && !r.mayKeep(session, client) {
		delete(r.sessions, client)
		r.retired[session] = struct{}{}
		session = nil
	}
	if session == nil {
		session = r.open(ctx, client)
		if session == nil {
			return nil
		}
		r.makeRoom()
		r.sessions[client] = session
		r.running.Go(func() { r.copyAnswers(session, client) })
	}
	session.touch()
	return session
}

func (r *udpRelay) mayKeep(session *udpSession, client netip.AddrPort) bool {
	return session.port.Has(session.flow.Backend) &&
		r.guard.allows(client.Addr().Unmap(), corev1.ProtocolUDP, session.flow.Address)
}

// touch notes a datagram. Between two, the session counts as stalled.
func (s *udpSession) touch() {
	s.lastUsed = time.Now()
	s.account.resume(0)
	s.account.stall(0)
}

func (r *udpRelay) open(ctx context.Context, client netip.AddrPort) *udpSession {
	port := r.portFor(client)
	if port == nil {
		return nil
	}
	counters := r.proxy.countersOf(port)
	counters.connections.Inc()
	from := netip.AddrPortFrom(client.Addr().Unmap(), client.Port())
	tries := attempts{proxy: r.proxy, port: port, client: from, guard: r.guard}
	if flow := tries.begin(corev1.ProtocolUDP); flow != nil {
		if conn, err := r.proxy.dial(ctx, "udp", flow.Address); err == nil {
			listener := r.listener.LocalAddr().(*net.UDPAddr).AddrPort()
			account := r.proxy.budget.open(listener, func() { conn.Close() })
			account.stall(udpSessionCost)
			return &udpSession{backend: conn.(*net.UDPConn), port: port, flow: flow, account: account}
		}
		flow.End()
	}
	counters.failures.Inc()
	return nil
}

func (r *udpRelay) makeRoom() {
	if len(r.sessions) < maxUDPSessions {
		return
	}
	var oldest netip.AddrPort
	for client, session := range r.sessions {
		if !oldest.IsValid() || session.lastUsed.Before(r.sessions[oldest].lastUsed) {
			oldest = client
		}
	}
	r.sessions[oldest].backend.Close()
	delete(r.sessions, oldest)
}

func (r *udpRelay) copyAnswers(session *udpSession, client netip.AddrPort) {
	from := newReceiver(session.backend)
	defer from.release()
	for deadline := time.Now().Add(udpIdleLimit); ; {
		_ = session.backend.SetReadDeadline(deadline)
		data, err := from.receive()
		if err == nil || errors.Is(err, io.EOF) { // a datagram may be empty
			_, _ = r.listener.WriteToUDPAddrPort(data, client)
			err = nil
		}
		r.mu.Lock()
		if err == nil {
			session.touch()
		}
		deadline = session.lastUsed.Add(udpIdleLimit)
		// After a refusal the client's next datagram tries another pod.
		usedMeanwhile := errors.Is(err, os.ErrDeadlineExceeded) && !time.Now().After(deadline)
		if err != nil && !usedMeanwhile {
			r.endLocked(session, client)
			r.mu.Unlock()
			return
		}
		r.mu.Unlock()
	}
}

func (r *udpRelay) endLocked(session *udpSession, client netip.AddrPort) {
	if r.sessions[client] == session {
		delete(r.sessions, client)
	}
	delete(r.retired, session)
	session.backend.Close()
	session.flow.End()
	session.account.close()
}

func (r *udpRelay) awaitAnswers() {
	ended := make(chan struct{})
	go func() {
		r.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(lastAnswersLimit):
	}
}

func (r *udpRelay) stop() {
	r.mu.Lock()
	for _, session := range r.sessions {
		session.backend.Close()
	}
	for session := range r.retired {
		session.backend.Close()
	}
	r.mu.Unlock()
	r.running.Wait()
}
