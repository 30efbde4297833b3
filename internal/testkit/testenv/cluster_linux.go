package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
)

// Cluster is a real cluster, run by `evenkeel up` in the foreground.
type Cluster struct {
	DataDir    string
	Kubeconfig string
	ImageDir   string
	Config     *rest.Config
	Client     kubernetes.Interface
	// Env is the environment of `up`, with EVENKEEL_DATA_DIR, KUBECONFIG and an image store of the cluster's own.
	Env []string

	home    string
	program []string // the binary, after any prefix
	local   *cluster.Cluster
	up      *exec.Cmd
	exited  chan struct{}
	output  Buffer
}

// Start runs a cluster with the flags of `up`, until the test ends. An
// argument of the form NAME=value, before the flags, sets an environment variable.
func Start(t testing.TB, args ...string) *Cluster {
	t.Helper()
	return StartUnder(t, nil, args...)
}

// StartUnder is Start with every command run through a prefix that ends in an
// exec, such as setpriv and its arguments for an ordinary user.
func StartUnder(t testing.TB, prefix []string, args ...string) *Cluster {
	t.Helper()
	c, err := start(append(slices.Clone(prefix), Binary(t)), args)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.diagnosis())
		}
		if err := c.destroy(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// SharedCluster is one cluster for a package's parallel tests.
type SharedCluster struct {
	args    []string
	once    sync.Once
	cluster *Cluster
	err     error
}

// Shared describes a cluster that the first Get starts. TestMain must call Main.
func Shared(args ...string) *SharedCluster { return &SharedCluster{args: args} }

// Get returns the running cluster.
func (s *SharedCluster) Get(t testing.TB) *Cluster {
	t.Helper()
	binary := Binary(t)
	s.once.Do(func() { s.cluster, s.err = start([]string{binary}, s.args) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.cluster
}

// Main runs the tests, stops the shared clusters and exits.
func Main(m *testing.M, clusters ...*SharedCluster) {
	code := m.Run()
	for _, shared := range clusters {
		if c := shared.cluster; c != nil {
			if code != 0 {
				fmt.Println(c.diagnosis())
			}
			if err := c.destroy(); err != nil {
				fmt.Println(err)
				code = 1
			}
		}
	}
	os.Exit(code)
}

func start(program, args []string) (*Cluster, error) {
	home, err := os.MkdirTemp("", "evenkeel-test-")
	if err != nil {
		return nil, err
	}
	dir := cluster.Dir(filepath.Join(home, "data"))
	c := &Cluster{
		DataDir:    string(dir),
		Kubeconfig: dir.Kubeconfig(),
		ImageDir:   filepath.Join(home, "images"),
		home:       home,
		program:    program,
	}
	c.Env = append(os.Environ(), cluster.DirVariable+"="+c.DataDir, "KUBECONFIG="+c.Kubeconfig,
		"KUBECACHEDIR="+filepath.Join(home, "cache"), "EVENKEEL_IMAGE_DIR="+c.ImageDir,
		"DOCKER_CONFIG="+filepath.Join(home, "docker"), "XDG_CONFIG_HOME="+filepath.Join(home, "config"))
	if len(program) > 1 {
		// The prefix may change the user.
		if err := os.Chmod(home, 0o777); err != nil {
			return nil, err
		}
	}
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		c.Env, args = append(c.Env, args[0]), args[1:]
	}
	if err := c.launch(args); err != nil {
		return nil, errors.Join(err, c.destroy())
	}
	return c, nil
}

func (c *Cluster) launch(flags []string) error {
	seen := len(c.Output())
	c.up, c.exited = c.Command(append([]string{"up"}, flags...)...), make(chan struct{})
	c.up.Stdout, c.up.Stderr = &c.output, &c.output
	c.up.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so this one is kept to the end.
		runtime.LockOSThread()
		defer close(c.exited)
		err := c.up.Start()
		started <- err
		if err == nil {
			_ = c.up.Wait() // Interrupt reads the exit code
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	for deadline := time.After(Patience); !strings.Contains(c.Output()[seen:], "The cluster is up."); {
		select {
		case <-c.exited:
			return fmt.Errorf("evenkeel up ended:\n%s", c.Output())
		case <-deadline:
			return fmt.Errorf("evenkeel up did not get ready:\n%s", c.Output())
		case <-time.After(5 * time.Millisecond):
		}
	}
	local, err := cluster.Find(cluster.Dir(c.DataDir))
	if err == nil {
		c.local, c.Config, c.Client = local, local.Config, local.Client
	}
	return err
}

func (c *Cluster) destroy() error {
	for stopped := false; !stopped; {
		select {
		case <-c.exited:
			stopped = true
		case <-time.After(20 * time.Millisecond):
			_ = c.up.Process.Signal(os.Interrupt) // it may have just ended
		}
	}
	// Only the binary can delete what belongs to subordinate ids.
	if os.RemoveAll(c.home) == nil {
		return nil
	}
	for _, args := range [][]string{{"down", "--purge"}, {"image", "prune", "--all"}} {
		if out, err := c.Command(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("evenkeel %s: %w\n%s", strings.Join(args, " "), err, out)
		}
	}
	return os.RemoveAll(c.home)
}

// Down stops the cluster gracefully and keeps its data.
func (c *Cluster) Down(t testing.TB) {
	t.Helper()
	c.Evenkeel(t, "down")
	<-c.exited
}

// Up starts a stopped cluster again.
func (c *Cluster) Up(t testing.TB, flags ...string) {
	t.Helper()
	<-c.exited
	Must(t, c.launch(flags))
}

// Interrupt is one Ctrl-C on `up`. The function that it returns waits for the exit code.
func (c *Cluster) Interrupt(t testing.TB) func() int {
	t.Helper()
	Must(t, c.up.Process.Signal(os.Interrupt))
	return func() int {
		<-c.exited
		return c.up.ProcessState.ExitCode()
	}
}

// PID is that of `up`.
func (c *Cluster) PID() int { return c.up.Process.Pid }

// Output is what `up` has printed.
func (c *Cluster) Output() string { return c.output.String() }

func (c *Cluster) diagnosis() string {
	last := func(text string) string {
		lines := strings.Split(text, "\n")
		return strings.Join(lines[max(0, len(lines)-60):], "\n")
	}
	log, _ := os.ReadFile(cluster.Dir(c.DataDir).Log())
	return "the end of what up printed:\n" + last(c.Output()) + "\nthe end of the server's log:\n" + last(string(log))
}

// Dial connects to an IP address and port in the cluster network.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.local.Dial(ctx, network, address)
}

// Command prepares an evenkeel command for this cluster.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	command := exec.Command(c.program[0], slices.Concat(c.program[1:], args)...)
	command.Env = c.Env
	return command
}

// Evenkeel runs a command that must succeed, and returns its standard output.
func (c *Cluster) Evenkeel(t testing.TB, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := c.Command(args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("evenkeel %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// Kubectl is Evenkeel for the built-in kubectl.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return c.Evenkeel(t, append([]string{"kubectl"}, args...)...)
}

// Apply applies YAML documents, to the namespace default unless they name another.
func (c *Cluster) Apply(t testing.TB, yaml string) {
	t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(yaml))
	if err == nil {
		err = apply.Set(t.Context(), c.Config, set, apply.Options{})
	}
	Must(t, err)
}

// ApplyIn applies YAML documents to a namespace.
func (c *Cluster) ApplyIn(t testing.TB, namespace, yaml string) {
	t.Helper()
	command := c.Command("kubectl", "apply", "-n", namespace, "-f", "-")
	command.Stdin = strings.NewReader(yaml)
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("kubectl apply: %v\n%s", err, out)
	}
}

// Namespace makes a namespace that is deleted when the test ends.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespaces := c.Client.CoreV1().Namespaces()
	namespace, err := namespaces.Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	Must(t, err)
	t.Cleanup(func() {
		// the test may have done it, or stopped the cluster
		_ = namespaces.Delete(context.Background(), namespace.Name, metav1.DeleteOptions{})
	})
	return namespace.Name
}

// Buffer collects output that a test reads while it is written.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
