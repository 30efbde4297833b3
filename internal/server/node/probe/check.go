// Package probe checks containers over HTTP, TCP, exec and gRPC, on a schedule
// and against thresholds. Hooks use the same handlers, so they run here too.
// It knows nothing of the store.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// outputLimit bounds what is read of a body or of a command's output (HTTP-5, EXEC-1).
const outputLimit = 10 << 10

// Outcome is how one attempt went.
type Outcome int

// The outcomes. Only Passed and Failed count toward a threshold (PROBE-11).
const (
	Passed Outcome = iota + 1
	Failed
	NotRun // the attempt could not be made
	Broken // the answer began and did not end (HTTP-5)
)

// Result is an attempt's outcome and its evidence.
type Result struct {
	Outcome Outcome
	// Output explains anything but a pass. On a pass it is a warning (HTTP-4).
	Output string
	// CannotRun says in plain words why the probe can never run, if so.
	CannotRun string
	// refused marks a failure that the container cannot have noticed.
	refused bool
}

// DialFunc opens a connection from the node.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// ExecFunc runs a command in a container, and returns its exit code, standard output and
// standard error. When ctx ends it kills the command and whatever that started.
type ExecFunc func(ctx context.Context, command []string) (code int, stdout, stderr []byte, err error)

// Target is one running container.
type Target struct {
	Spec *corev1.Container
	IP   string
	Dial DialFunc
	Exec ExecFunc
}

// Check makes one attempt.
func (t *Target) Check(ctx context.Context, probe *corev1.Probe) Result {
	timeout := time.Duration(probe.TimeoutSeconds) * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch {
	case probe.HTTPGet != nil:
		return t.checkHTTP(ctx, probe.HTTPGet)
	case probe.TCPSocket != nil:
		return t.checkTCP(ctx, probe.TCPSocket)
	case probe.Exec != nil:
		return t.checkExec(ctx, probe.Exec, timeout)
	case probe.GRPC != nil:
		return t.checkGRPC(ctx, probe.GRPC, timeout)
	}
	return Result{Outcome: NotRun, Output: "missing probe handler"}
}

// checkTCP passes if a connection opens (TCP-1).
func (t *Target) checkTCP(ctx context.Context, action *corev1.TCPSocketAction) Result {
	address, err := t.address(action.Host, action.Port)
	if err != nil {
		return t.unknownPort(action.Port, err)
	}
	conn, err := t.Dial(ctx, "tcp", address)
	if err != nil {
		return failure(err)
	}
	conn.Close()
	return Result{Outcome: Passed}
}

func failure(err error) Result {
	return Result{Outcome: Failed, Output: err.Error(), refused: errors.Is(err, syscall.ECONNREFUSED)}
}

// address looks a port's name up in this container alone (HTTP-1).
func (t *Target) address(host string, port intstr.IntOrString) (string, error) {
	if host == "" {
		host = t.IP
	}
	number, err := t.portNumber(port)
	return net.JoinHostPort(host, strconv.Itoa(number)), err
}

func (t *Target) portNumber(port intstr.IntOrString) (int, error) {
	if port.Type == intstr.Int {
		return port.IntValue(), nil
	}
	for _, declared := range t.Spec.Ports {
		if declared.Name == port.StrVal {
			return int(declared.ContainerPort), nil
		}
	}
	return strconv.Atoi(port.StrVal)
}

func (t *Target) unknownPort(port intstr.IntOrString, err error) Result {
	var names []string
	for _, declared := range t.Spec.Ports {
		if declared.Name != "" {
			names = append(names, strconv.Quote(declared.Name))
		}
	}
	remedy := "use the port's number, or declare the name in this container"
	if len(names) > 0 {
		remedy = "use " + strings.Join(names, ", ") + " or the port's number"
	}
	return Result{
		Outcome: NotRun, Output: err.Error(),
		CannotRun: fmt.Sprintf("container %s has no port named %q; %s", t.Spec.Name, port.StrVal, remedy),
	}
}
