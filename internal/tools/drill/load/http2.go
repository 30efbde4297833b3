package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"golang.org/x/net/http2"
)

// HealthCheck is the gRPC method that is called when no path is given.
const HealthCheck = "/grpc.health.v1.Health/Check"

// serving is a framed HealthCheckResponse whose status is SERVING.
var serving = []byte{0, 0, 0, 0, 2, 0x08, 1}

// http2Conn also carries unary gRPC calls, since gRPC's own client retries and reconnects unseen.
type http2Conn struct {
	plan   *Plan
	client *http2.ClientConn
	goAway *GoAwayWatcher
}

func newHTTP2(plan *Plan, stream net.Conn) (connection, error) {
	transport := &http2.Transport{AllowHTTP: true, DisableCompression: true}
	goAway := &GoAwayWatcher{Conn: stream}
	client, err := transport.NewClientConn(goAway)
	if err != nil {
		return nil, err
	}
	return &http2Conn{plan: plan, client: client, goAway: goAway}, nil
}

func (c *http2Conn) exchange(ctx context.Context, id string) (answer, error) {
	if c.plan.Protocol == GRPC {
		return c.call(ctx, id)
	}
	request, err := c.plan.request(ctx, id)
	if err != nil {
		return answer{}, err
	}
	response, err := c.client.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	return c.plan.finish(response)
}

func (c *http2Conn) call(ctx context.Context, id string) (answer, error) {
	method := cmp.Or(c.plan.Path, HealthCheck)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(c.plan.Body))), c.plan.Body...)
	request, err := newRequest(ctx, c.plan, http.MethodPost, method, id, frame)
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("Te", "trailers")
	response, err := c.client.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	got := answerFrom(response)
	head, err := io.ReadAll(io.LimitReader(response.Body, int64(len(serving))))
	if err == nil {
		_, err = io.Copy(io.Discard, response.Body)
	}
	if err != nil {
		return got, &failure{CutBody, err}
	}
	got.reusable = true
	status := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status"))
	switch {
	case status == "":
		return got, &failure{BadStatus, fmt.Errorf("status %d, and no gRPC status", response.StatusCode)}
	case status != "0":
		return got, &failure{BadStatus, fmt.Errorf("gRPC status %s", status)}
	case method == HealthCheck && !bytes.Equal(head, serving):
		return got, &failure{BadStatus, errors.New("the health check did not answer SERVING")}
	}
	return got, nil
}

func (c *http2Conn) multiplexed() bool { return true }

func (c *http2Conn) check() condition {
	switch {
	case c.goAway.Seen():
		return retired
	case c.client.CanTakeNewRequest():
		return usable
	default:
		return dropped
	}
}

// close lets the other requests on the connection finish.
func (c *http2Conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), c.plan.Timeout)
	defer cancel()
	_ = c.client.Shutdown(ctx)
	_ = c.client.Close()
}
