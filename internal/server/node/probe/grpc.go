package probe

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// reconnect is quick enough to find a server that starts listening during an attempt.
var reconnect = backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.6, MaxDelay: 250 * time.Millisecond}

// checkGRPC calls the standard health service, which must answer SERVING (GRPC-1).
func (t *Target) checkGRPC(ctx context.Context, action *corev1.GRPCAction, timeout time.Duration) Result {
	failed := func(format string, args ...any) Result {
		return Result{Outcome: Failed, Output: fmt.Sprintf(format, args...)}
	}
	address := net.JoinHostPort(t.IP, strconv.Itoa(int(action.Port)))
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUserAgent(probeAgent),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: timeout}),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return t.Dial(ctx, "tcp", address)
		}))
	if err != nil {
		return failed("error: failed to connect service at %q: %v", address, err)
	}
	defer conn.Close()

	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			return failed("timeout: failed to connect service %q within %v: %v", address, timeout, ctx.Err())
		}
	}
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{
		Service: ptr.Deref(action.Service, ""),
	})
	switch {
	case status.Code(err) == codes.Unimplemented:
		return failed("error: this server does not implement the grpc health protocol (grpc.health.v1.Health): %s",
			status.Convert(err).Message())
	case status.Code(err) == codes.DeadlineExceeded:
		return failed("timeout: health rpc did not complete within %v", timeout)
	case err != nil:
		return failed("error: health rpc probe failed: %v", err)
	case answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING:
		return failed("service unhealthy (responded with %q)", answer.GetStatus().String())
	}
	return Result{Outcome: Passed}
}
