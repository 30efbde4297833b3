package crash

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// status is what `evenkeel status` prints, whether or not it succeeds.
func (s site) status() string {
	command := exec.Command(testenv.Binary(s.t), "status")
	command.Env = s.Env
	output, _ := command.CombinedOutput()
	return string(output)
}

func (s site) awaitStatus(words string) {
	s.t.Helper()
	testenv.Eventually(s.t, "status to say: "+words, func() error {
		if status := s.status(); !strings.Contains(status, words) {
			return errors.New(status)
		}
		return nil
	})
}

func TestTheServerCarriesTheTrafficUntilACarrierCanStart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 1))
	s.settle("steady")
	address, binary := s.address("steady", 80), otherBinary(t)
	s.upgrade(binary)

	check(os.Chmod(binary, 0o644))
	current, _ := s.carriers()
	killProcess(current.PID)
	s.awaitStatus("no carrier process is serving")
	socket := must(openSocket(address))
	defer socket.Close()
	check(socket.echo(0))

	check(os.Chmod(binary, 0o755))
	s.awaitCarrierOf(binary)
	check(socket.echo(1))
	check(newTraffic(address, false).post())
}

// A server that carries the traffic itself is what `restart` meets in an upgrade from the first release.
func TestRestartSaysWhatChangesAfterAServerWithNoCarrier(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny},
  spec: {podSelector: {}}}`)
	binary := otherBinary(t)
	s.upgrade(binary)
	check(os.Chmod(binary, 0o644))
	current, _ := s.carriers()
	killProcess(current.PID)
	s.awaitStatus("no carrier process is serving")

	said := s.Evenkeel(t, "restart")
	for _, words := range []string{"open connections end", "enforces every stored NetworkPolicy (1)"} {
		if !strings.Contains(said, words) {
			t.Errorf("restart did not say %q:\n%s", words, said)
		}
	}
}

func TestStatusNamesAStoppedServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	server := s.processes().ServerPID
	check(syscall.Kill(server, syscall.SIGSTOP))
	defer func() { check(syscall.Kill(server, syscall.SIGCONT)) }()
	s.awaitStatus("the server is stopped")
}
