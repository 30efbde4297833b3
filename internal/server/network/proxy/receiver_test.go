package proxy

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

func TestReadingOnKeepsHowAConnectionEnded(t *testing.T) {
	for want, end := range map[error]func(*net.TCPConn){
		io.EOF: func(conn *net.TCPConn) { conn.Close() }, syscall.ECONNRESET: Reset,
	} {
		f := newFixture(t, route.Safe)
		listener := f.listen()
		from := newReceiver(f.adopt(net.Dial("tcp", listener.Addr().String())))
		pod := f.adopt(listener.Accept())
		must(io.WriteString(pod, "a"))
		must(from.receive())
		must(io.WriteString(pod, "b"))
		end(pod)

		var data []byte
		var ended bool
		for deadline := time.Now().Add(patience); from.err == nil && time.Now().Before(deadline); {
			data, ended = from.readOn()
		}
		if string(data) != "ab" || ended != errors.Is(want, io.EOF) {
			t.Errorf("before %v, got %q and ended=%v", want, data, ended)
		}
		if _, err := from.receive(); !errors.Is(err, want) {
			t.Errorf("the connection ended with %v, want %v", err, want)
		}
	}
}
