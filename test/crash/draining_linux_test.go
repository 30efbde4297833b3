package crash

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestAStopSignalWaitsForARequestInAnOldCarrier(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("leaving", 1))
	s.settle("leaving")
	address := s.address("leaving", 80)
	conn := must(net.Dial("tcp", address))
	defer conn.Close()
	answers := bufio.NewReader(conn)
	finish := func(rest string) {
		t.Helper()
		must(io.WriteString(conn, rest))
		response, err := http.ReadResponse(answers, nil)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("the request got %v, %v", response, err)
		}
		must(io.Copy(io.Discard, response.Body))
		check(response.Body.Close())
	}
	// The first request shows that this carrier has the connection. The second lacks its body.
	finish("GET / HTTP/1.1\r\nHost: web\r\n\r\n")
	must(io.WriteString(conn, "POST / HTTP/1.1\r\nHost: web\r\nContent-Length: 4\r\n\r\n"))

	s.upgrade(otherBinary(t))
	check(s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(t.Context(), "leaving", metav1.DeleteOptions{}))
	refuses := func() error {
		if err := newTraffic(address, false).post(); !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("a new request got: %w", err)
		}
		return nil
	}
	testenv.Eventually(t, "the last pod to lose its route", refuses)

	// Neither a new server nor a new carrier gives the route back, or lets the signal through.
	work := newChores(t)
	work.repeat("refusals", shortConnectionPace, func(int) error { return refuses() })
	current, _ := s.carriers()
	killProcess(current.PID)
	s.killServer()
	s.carriers()
	check(s.exitOnce(0))
	work.stop()
	finish("body")
}

func TestAnUpgradeWaitsWhileTooManyCarriersDrain(t *testing.T) {
	if *upgrades <= carrier.MaxDraining {
		t.Skipf("it takes -upgrades %d or more", carrier.MaxDraining+1)
	}
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 1))
	s.settle("steady")
	address, binaries := s.address("steady", 80), []string{otherBinary(t), testenv.Binary(t)}
	var sockets []echoSocket
	for {
		socket := must(openSocket(address))
		defer socket.Close()
		sockets = append(sockets, socket)
		if len(sockets) > carrier.MaxDraining {
			break
		}
		s.upgrade(binaries[0])
		slices.Reverse(binaries)
	}

	if status := s.status(); strings.Contains(status, "of an earlier binary") {
		t.Errorf("no upgrade is waiting yet, and status said:\n%s", status)
	}
	last, _ := s.carriers()
	restart := exec.Command(binaries[0], "restart")
	restart.Env = s.Env
	output := string(must(restart.CombinedOutput()))
	warned := strings.Contains(output, "which is the most") && strings.Contains(output, "of an earlier binary")
	if current, _ := s.carriers(); current.PID != last.PID || !warned {
		t.Errorf("carrier %d became %d, and restart said:\n%s", last.PID, current.PID, output)
	}
	for _, socket := range sockets {
		check(socket.echo(0))
	}
	sockets[0].Close()
	s.awaitCarrierOf(binaries[0])
}

func TestOnlyALongerLimitPostponesTheEndOfADrain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 1))
	s.settle("steady")
	socket, binary := must(openSocket(s.address("steady", 80))), otherBinary(t)
	defer socket.Close()
	endAfterRestart := func(limit string) time.Time {
		s.upgrade(binary, "--drain-limit", limit)
		check(socket.echo(0))
		_, draining := s.carriers()
		return draining[0].DrainingUntil
	}

	first := endAfterRestart("1h")
	if again := endAfterRestart("1h"); !again.Equal(first) {
		t.Errorf("the same limit moved the end from %s to %s", first, again)
	}
	if longer := endAfterRestart("12h"); longer.Sub(first) < 11*time.Hour {
		t.Errorf("a limit of 12h moved the end from %s to %s", first, longer)
	}
}
