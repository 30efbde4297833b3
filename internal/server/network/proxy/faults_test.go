package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func (f *fixture) expectAnswers(pod types.UID, want route.Answers) {
	f.Helper()
	testenv.Eventually(f, "the pod's counts", func() error {
		if got := must(f.table.Answers(f.Context(), []types.UID{pod}))[pod]; got != want {
			return fmt.Errorf("got %+v, want %+v", got, want)
		}
		return nil
	})
}

// post makes one call on a connection of its own, and reads all of the answer.
func post(ctx context.Context, address, contentType string) error {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, nil))
	request.Header.Set("Content-Type", contentType)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func TestAnswersAreCounted(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	grpcStatus := func(field, code string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set(field, code)
			w.(http.Flusher).Flush()
		}
	}
	const trailer = http.TrailerPrefix + "Grpc-Status"
	for name, c := range map[string]struct {
		pod            http.HandlerFunc
		failed         uint64
		contentType    string
		perRequestOnly bool
	}{
		"200":   {pod: status(200)},
		"404":   {pod: status(404)},
		"503":   {pod: status(503), failed: 1},
		"reset": {pod: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, failed: 1},
		"hints first": {failed: 1, pod: func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusInternalServerError)
		}},
		"broken off": {failed: 1, perRequestOnly: true, pod: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "10")
			w.(http.Flusher).Flush()
		}},
		"gRPC OK":           {grpcStatus(trailer, "0"), 0, "application/grpc", true},
		"gRPC NotFound":     {grpcStatus(trailer, "5"), 0, "application/grpc", true},
		"gRPC Internal":     {grpcStatus(trailer, "13"), 1, "application/grpc", true},
		"gRPC with no body": {grpcStatus("Grpc-Status", "14"), 1, "application/grpc", true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, route.Safe)
			pod := f.httpPod(c.pod)
			_ = post(t.Context(), f.httpFront(), c.contentType) // some of these are meant to fail
			f.expectAnswers(pod, route.Answers{Total: 1, Failed: c.failed})
			if !c.perRequestOnly {
				_ = post(t.Context(), f.tcpFront(), c.contentType)
				f.expectAnswers(pod, route.Answers{Total: 2, Failed: 2 * c.failed})
			}
		})
	}
}

func TestRequestThatItsClientGivesUpOnHasFailed(t *testing.T) {
	f := newFixture(t, route.Safe)
	pod := f.httpPod(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	for i, front := range []string{f.httpFront(), f.tcpFront()} {
		before := uint64(i)
		ctx, giveUp := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- post(ctx, front, "") }()
		f.expectAnswers(pod, route.Answers{Total: before, Failed: before, Waiting: 1})
		giveUp()
		<-ended
		testenv.Eventually(t, "the failure", func() error {
			if got := must(f.table.Answers(t.Context(), []types.UID{pod}))[pod]; got.Failed != before+1 {
				return fmt.Errorf("got %+v", got)
			}
			return nil
		})
	}
}

func TestRefusalsAreFailuresOnlyAfterTheFirstAnswer(t *testing.T) {
	f := newFixture(t, route.Safe)
	pod, front := f.httpPod(func(http.ResponseWriter, *http.Request) {}), f.tcpFront()
	var refusing atomic.Bool
	f.dial = func(context.Context, netip.AddrPort) error {
		if refusing.Load() {
			return net.ErrClosed
		}
		return nil
	}
	for _, refuses := range []bool{true, false, true} {
		refusing.Store(refuses)
		if err := post(t.Context(), front, ""); (err != nil) != refuses {
			t.Fatalf("the request ended with %v", err)
		}
	}
	f.expectAnswers(pod, route.Answers{Refused: 1, Total: 2, Failed: 1})
}

func TestGuardKeepsAClientToThePodsThatItMayReach(t *testing.T) {
	f := newFixture(t, route.Safe)
	answer := func(http.ResponseWriter, *http.Request) {}
	open := f.httpPod(answer)
	flow := f.port.Begin(netip.Addr{}, nil)
	flow.End()
	closed := f.httpPod(answer)
	guard := func(_ netip.Addr, _ corev1.Protocol, backend netip.AddrPort) bool { return backend == flow.Address }
	front := f.front(func(ctx context.Context, conn *net.TCPConn) {
		f.proxy.ServeTCP(WithGuard(ctx, guard), conn, f.port)
	})
	for range 4 {
		testenv.Must(t, post(t.Context(), front, ""))
	}
	f.expectAnswers(open, route.Answers{Total: 4})
	f.expectAnswers(closed, route.Answers{})
}
