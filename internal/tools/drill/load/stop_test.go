package load

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// stoppable is a server that counts the held requests whose header it has read.
type stoppable struct {
	*http.Server
	address string
	held    atomic.Int32
}

func serveStoppable(t *testing.T) *stoppable {
	listener := listen(t)
	s := &stoppable{address: listener.Addr().String()}
	s.Server = &http.Server{
		Protocols: new(http.Protocols),
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if len(r.TransferEncoding) > 0 {
				s.held.Add(1)
			}
		}),
	}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *stoppable) stop(drain bool) {
	if drain {
		_ = s.Shutdown(context.Background())
	}
	_ = s.Close()
}

func TestHeldRequestsTellAServerThatDrainsFromOneThatDoesNot(t *testing.T) {
	for _, drain := range []bool{true, false} {
		server := serveStoppable(t)
		results := make(chan []Held)
		go func() {
			held, _ := (&Local{Dial: dialTCP}).Hold(t.Context(), planFor(HTTP1, server.address), testenv.Patience)
			results <- held
		}()
		testenv.Eventually(t, "held requests", func() error {
			if n := server.held.Load(); n < 3 {
				return fmt.Errorf("%d so far", n)
			}
			return nil
		})
		server.stop(drain)
		held := <-results
		if len(held) == 0 || slices.ContainsFunc(held, func(h Held) bool { return h.Drained }) != drain {
			t.Errorf("draining %t: got %+v", drain, held)
		}
	}
}

func TestNothingIsHeldAtAServerThatKeepsNoConnection(t *testing.T) {
	server := serveStoppable(t)
	server.SetKeepAlivesEnabled(false)
	held, err := (&Local{Dial: dialTCP}).Hold(t.Context(), planFor(HTTP1, server.address), testenv.Patience)
	if len(held) > 0 || err != nil || server.held.Load() > 0 {
		t.Errorf("got %+v, %v", held, err)
	}
}

func TestEndingsSayWhetherTheServerSentGoAway(t *testing.T) {
	for _, drain := range []bool{true, false} {
		server := serveStoppable(t)
		conn, _, err := connect(t.Context(), new(planFor(HTTP2, server.address)), dialTCP, true)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.exchange(t.Context(), "r"); err != nil {
			t.Fatal(err)
		}
		server.stop(drain)
		testenv.Eventually(t, "the end of the connection", func() error {
			if conn.check() == usable {
				return errors.New("it is still usable")
			}
			return nil
		})
		if got := conn.check(); (got == retired) != drain {
			t.Errorf("draining %t: condition %d", drain, got)
		}
		conn.close()
	}
}

func TestAMixCountsEachPathAndStatus(t *testing.T) {
	plan := planFor(HTTP1, serveHTTP(t, false, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Pod", r.RemoteAddr)
		if r.URL.Path == "/gone" {
			w.WriteHeader(http.StatusGone)
		}
	}))
	plan.Path, plan.OtherPaths = "/", []string{"/gone?token=secret"}
	tally := sendUntil(t, plan, dialTCP, sent(40))
	good, bad := tally.Paths[0], tally.Paths[1]
	if good.Lost > 0 || bad.Lost != bad.Sent || min(good.Sent, bad.Sent) < tally.Sent()/2-2 {
		t.Errorf("lost %d of %d and %d of %d", good.Lost, good.Sent, bad.Lost, bad.Sent)
	}
	if tally.Statuses[200] != good.Sent || tally.Statuses[410] != bad.Sent || bad.Statuses[410] != bad.Sent {
		t.Errorf("counted %v", tally.Statuses)
	}
	for _, loss := range tally.Losses {
		if loss.Path != "/gone" || loss.Status != 410 || loss.Socket.Client.String() != loss.Pod {
			t.Fatalf("got %+v", loss)
		}
	}
}
