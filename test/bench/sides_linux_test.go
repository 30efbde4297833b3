package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

const witnessImage = "witness:1"

// side is one of the two clusters. Both run the same image archives, through the same runc.
type side struct {
	b *testing.B
	// up starts an empty cluster, and sets config and root.
	up, down func()
	load     func(archive string)

	config  *rest.Config
	client  kubernetes.Interface
	root    int // every process of the cluster descends from it
	written atomic.Int64
}

func (s *side) start() {
	s.up()
	s.config.QPS, s.config.WarningHandler = -1, rest.NoWarnings{}
	s.client = kubernetes.NewForConfigOrDie(s.config)
}

func run(b *testing.B, program string, args ...string) string {
	b.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		b.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func referenceHome(b *testing.B) string {
	home := os.Getenv("REFCLUSTER_HOME")
	if home == "" {
		b.Skip("test/bench/run installs what this measures")
	}
	return home
}

func newEvenkeel(b *testing.B, flags ...string) *side {
	binary, dir := testenv.Binary(b), cluster.Dir(filepath.Join(b.TempDir(), "data"))
	b.Setenv(cluster.DirVariable, string(dir))
	b.Setenv("EVENKEEL_IMAGE_DIR", b.TempDir())
	s := &side{b: b}
	s.up = func() {
		run(b, binary, append([]string{"up", "--detach"}, flags...)...)
		local := must(cluster.Find(dir))
		s.config, s.root = local.Config, local.KeeperPID
	}
	s.down = func() { run(b, binary, "down", "--now", "--purge") }
	s.load = func(archive string) { run(b, binary, "image", "load", archive) }
	for _, name := range []string{"busybox.tar", "nginx.tar"} {
		s.load(filepath.Join(referenceHome(b), "images", name))
	}
	b.Cleanup(s.down)
	return s
}

func newKubernetes(b *testing.B) *side {
	script := filepath.Join(testenv.Root(b), "test", "reference", "refcluster")
	state := filepath.Join(referenceHome(b), "state")
	s := &side{b: b}
	s.up = func() {
		run(b, script, "up")
		s.root = must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(state, "pid")))))))
		s.config = &rest.Config{Host: "https://127.0.0.1:6443", Dial: dialIn(s.root),
			TLSClientConfig: rest.TLSClientConfig{
				CAFile:   filepath.Join(state, "ca.crt"),
				CertFile: filepath.Join(state, "admin.crt"),
				KeyFile:  filepath.Join(state, "admin.key"),
			}}
	}
	s.down = func() { run(b, script, "down") }
	s.load = func(archive string) { run(b, script, "load", archive) }
	b.Cleanup(s.down)
	return s
}

func dialIn(pid int) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
		if err != nil {
			return nil, err
		}
		defer namespace.Close()
		err = netns.Do(namespace, func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
}

func witnessArchive(b *testing.B) string {
	program := filepath.Join(b.TempDir(), "witness")
	run(b, "go", "build", "-o", program, "./witness")
	return testimage.Archive(b, witnessImage,
		testimage.WithLayer(b, testimage.Busybox(b),
			testimage.File("bin/witness", 0o755, string(must(os.ReadFile(program))))))
}
