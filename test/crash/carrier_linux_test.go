package crash

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var (
	upgrades     = flag.Int("upgrades", 2, "how many times to upgrade under open connections")
	carrierKills = flag.Int("carrier-kills", 3, "how many times to kill the carrier")
	postgres     = flag.Bool("postgres", false, "keep a PostgreSQL pool open through the kills and upgrades")
)

// carriers waits until exactly one takes new connections, and returns it and those that are draining.
func (s site) carriers() (current carrier.Status, draining []carrier.Status) {
	s.t.Helper()
	testenv.Eventually(s.t, "one carrier to accept", func() error {
		all := must(carrier.List(s.DataDir))
		draining = slices.DeleteFunc(slices.Clone(all), func(c carrier.Status) bool { return c.DrainingUntil.IsZero() })
		if len(all) != len(draining)+1 || slices.ContainsFunc(all, func(c carrier.Status) bool { return c.Silent }) {
			return fmt.Errorf("there are %+v", all)
		}
		current = all[slices.IndexFunc(all, func(c carrier.Status) bool { return c.DrainingUntil.IsZero() })]
		return nil
	})
	return current, draining
}

// otherBinary copies evenkeel, which makes it another version as far as a cluster can tell.
func otherBinary(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "evenkeel")
	check(os.WriteFile(binary, must(os.ReadFile(testenv.Binary(t))), 0o755))
	// Another test's fork may hold the file open for writing, for a moment.
	testenv.Eventually(t, "the new binary to run", func() error { return exec.Command(binary, "version").Run() })
	return binary
}

// upgrade returns once binary takes the new connections.
func (s site) upgrade(binary string, flags ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the restart", func() error {
		restart := exec.Command(binary, append([]string{"restart"}, flags...)...)
		restart.Env = s.Env
		out, err := restart.CombinedOutput()
		if err != nil && !strings.Contains(string(out), "try again") {
			s.t.Fatalf("%v: %s", err, out)
		}
		return err
	})
	s.awaitCarrierOf(binary)
}

func (s site) awaitCarrierOf(binary string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the new binary to carry the traffic", func() error {
		current, _ := s.carriers()
		running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", current.PID))
		if err == nil && !os.SameFile(running, must(os.Stat(binary))) {
			err = errors.New("the carrier is of another binary")
		}
		return err
	})
}

func TestConnectionsOutliveKillsAndUpgrades(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "/usr/bin/python3")
	s := newSite(t)
	s.Apply(t, web("steady", 2)+web("rolling", 2)+lasting)
	binaries := []string{otherBinary(t), testenv.Binary(t)}
	s.settle("steady")
	s.settle("rolling")
	must(s.awaitPod("downloads", ready))
	verifyPool := func() {}
	if *postgres {
		verifyPool = s.startPool()
	}

	work := newChores(t)
	work.repeat("rollouts", time.Second, func(n int) error { return s.roll("rolling", n) })
	downloads := s.address("downloads", 80)
	work.repeat("downloads", time.Millisecond, func(int) error { return download(downloads) })
	for _, address := range []string{s.address("steady", 80), s.address("steady", 81), s.address("*", 80)} {
		socket := must(openSocket(address))
		t.Cleanup(func() { socket.Close() })
		work.repeat("messages", 100*time.Millisecond, socket.echo)
		work.repeat("WebSockets", time.Millisecond, func(int) error { return chat(address) })
	}
	// The rolling pods exit at their stop signal, so a slow request is lost unless the signal waits for it.
	plain, perRequest := s.address("rolling", 80), s.address("rolling", 81)
	clients := map[string]*traffic{
		"fresh, plain": newTraffic(plain, false),
		"fresh, HTTP":  newTraffic(perRequest, false),
		"kept, HTTP":   newTraffic(perRequest, true),
		"slow, plain":  newTraffic(plain+"/?time=2s", false),
		"slow, HTTP":   newTraffic(perRequest+"/?time=2s", true),
		"ClusterIP":    s.newShortConnections("rolling"),
	}
	for _, client := range clients {
		work.repeat("requests", 30*time.Millisecond, client.send)
	}

	moments := random(1)
	isUpgrade := slices.Concat(slices.Repeat([]bool{true}, *upgrades), make([]bool, *kills))
	moments.Shuffle(len(isUpgrade), func(i, j int) { isUpgrade[i], isUpgrade[j] = isUpgrade[j], isUpgrade[i] })
	for _, upgrade := range isUpgrade {
		<-time.After(time.Duration(moments.Int64N(int64(900 * time.Millisecond))))
		if upgrade {
			s.upgrade(binaries[0])
			slices.Reverse(binaries)
		} else {
			s.killServer()
		}
	}
	work.stop()

	verifyPool()
	for name, client := range clients {
		if err := client.failures(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	t.Logf("%d kills and %d upgrades, during %d rollouts, %d requests, %d downloads, %d short WebSockets "+
		"and %d messages on three long ones", *kills, *upgrades, work.done("rollouts"), work.done("requests"),
		work.done("downloads"), work.done("WebSockets"), work.done("messages"))
}

func TestAnOldCarrierDrainsUntilItsLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 1))
	s.settle("steady")
	socket := must(openSocket(s.address("steady", 80)))
	defer socket.Close()
	first, _ := s.carriers()

	s.upgrade(testenv.Binary(t))
	if current, draining := s.carriers(); current.PID != first.PID || len(draining) > 0 {
		t.Fatalf("the same binary made %+v into %+v and %+v", first, current, draining)
	}
	other := otherBinary(t)
	s.upgrade(other)
	want := fmt.Sprintf("process %d has 1 open connection", first.PID)
	if status := s.Evenkeel(t, "status"); !strings.Contains(status, want) {
		t.Errorf("status does not say %q:\n%s", want, status)
	}
	check(socket.echo(0))

	s.upgrade(other, "--drain-limit", "0s")
	testenv.Eventually(t, "the old carrier to end", func() error {
		if _, draining := s.carriers(); len(draining) > 0 {
			return fmt.Errorf("%+v is draining", draining)
		}
		return nil
	})
	if socket.echo(1) == nil {
		t.Error("the WebSocket outlived its carrier")
	}
}

const private = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: private, annotations: {nginx.ingress.kubernetes.io/whitelist-source-range: 192.0.2.0/24}}
spec:
  rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: steady, port: {number: 81}}}}]}}]
`

func TestKillingTheCarrierCostsOnlyItsOpenConnections(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 2)+web("leaving", 1)+private)
	s.settle("steady")
	s.settle("leaving")
	untouched := s.watchUntouched("steady")
	open, closed := newTraffic(s.address("steady", 80)+"/?time=0s", false), newTraffic(s.address("*", 80), false)
	work := newChores(t)
	work.repeat("requests", 5*time.Millisecond, open.send)
	work.repeat("refusals", 5*time.Millisecond, closed.send)

	var deaths []span
	for kill := range *carrierKills {
		current, _ := s.carriers()
		// The first time, the carrier dies while the server is away.
		server := s.processes().ServerPID
		if kill == 0 {
			check(syscall.Kill(server, syscall.SIGSTOP))
			check(open.post())
		}
		deaths = append(deaths, killProcess(current.PID))
		if kill == 0 {
			s.killServer()
		}
		check(open.post())
		enough := work.done("requests") + 10
		testenv.Eventually(t, "more requests", func() error {
			if work.done("requests") < enough {
				return errors.New("too few have been sent")
			}
			return nil
		})
	}
	work.stop()

	untouched()
	for _, request := range open.requests {
		if request.err != nil && !slices.ContainsFunc(deaths, request.overlaps) {
			t.Errorf("a request that was not open at a kill failed: %v", request.err)
		}
	}
	for _, request := range closed.requests {
		forbidden := request.err != nil && strings.Contains(request.err.Error(), http.StatusText(http.StatusForbidden))
		if request.err == nil {
			t.Fatal("a request got past the access rule")
		} else if !forbidden && !slices.ContainsFunc(deaths, request.overlaps) {
			t.Errorf("a request to the Ingress got: %v", request.err)
		}
	}
	t.Logf("from a carrier's death to the next answer: %s; with the server away too: %s",
		spread(open.waits(deaths[1:])), spread(open.waits(deaths[:1])))

	// A stopped carrier holds up no pod for good, and is resumed.
	current, _ := s.carriers()
	check(syscall.Kill(current.PID, syscall.SIGSTOP))
	check(s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(t.Context(), "leaving", metav1.DeleteOptions{}))
	testenv.Eventually(t, "the pod to go", func() error {
		left := must(s.pods().List(t.Context(), metav1.ListOptions{LabelSelector: "app=leaving"})).Items
		if len(left) > 0 {
			return fmt.Errorf("%s is there", left[0].Name)
		}
		return nil
	})
	check(open.post())
}
