package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// endpoint is the data directory of the keeper to talk to.
type endpoint string

// open sends a request. The keeper takes the connection's closing as a cancellation.
func (e endpoint) open(r request, fds ...int) (wire.Conn, error) {
	conn, err := wire.Dial(socketPath(string(e)))
	if err != nil {
		return conn, explainSilence(err)
	}
	r.Version = protocolVersion
	if err := conn.Send(r, fds...); err != nil {
		conn.Close()
		return conn, explainSilence(err)
	}
	return conn, nil
}

func explainSilence(err error) error {
	for _, gone := range []error{fs.ErrNotExist, io.EOF, unix.ECONNREFUSED, unix.ECONNRESET, unix.EPIPE} {
		if errors.Is(err, gone) {
			return ErrNotRunning
		}
	}
	return fmt.Errorf("talk to the keeper: %w", err)
}

// receive reads one response, and closes conn if ctx ends first.
func receive(ctx context.Context, conn wire.Conn) (response, []int, error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var answer response
	fds, err := conn.Receive(&answer)
	switch {
	case err != nil && ctx.Err() != nil:
		return answer, nil, ctx.Err()
	case err != nil:
		return answer, nil, explainSilence(err)
	case answer.Error != nil:
		wire.Close(fds...)
		return answer, nil, answer.Error
	}
	return answer, fds, nil
}

func (e endpoint) call(ctx context.Context, r request, fds ...int) (response, []int, error) {
	conn, err := e.open(r, fds...)
	if err != nil {
		return response{}, nil, err
	}
	defer conn.Close()
	return receive(ctx, conn)
}

// Client is the server's connection to its keeper. It is safe for concurrent use.
type Client struct {
	endpoint
	info Info
	host *Dialer
}

// Connect finds the keeper that started this process.
func Connect() (*Client, error) {
	if !Inside() {
		return nil, errors.New("the server must be started by `evenkeel up`")
	}
	return ConnectTo(os.Getenv(dataDirVariable))
}

// WithoutServerMark returns an environment for a server's child, which must not take itself for a server.
func WithoutServerMark(environment []string) []string {
	return slices.DeleteFunc(environment, func(entry string) bool {
		return strings.HasPrefix(entry, dataDirVariable+"=")
	})
}

// ConnectTo is Connect for a process that a server started.
func ConnectTo(dataDir string) (*Client, error) {
	e := endpoint(dataDir)
	answer, _, err := e.call(context.Background(), request{Op: opInfo})
	if err != nil {
		return nil, err
	}
	return &Client{endpoint: e, info: *answer.Info, host: newDialer(e, true)}, nil
}

// Info describes the keeper as it was at Connect.
func (c *Client) Info() Info { return c.info }

// DataDir returns the cluster's data directory.
func (c *Client) DataDir() string { return string(c.endpoint) }

// Restarted reports whether this server follows another under the same keeper.
func (c *Client) Restarted() bool { return c.info.Restarted }

// Ready tells the keeper that the server is serving. From then on, a server
// that fails is started again.
func (c *Client) Ready(ctx context.Context) error {
	_, _, err := c.call(ctx, request{Op: opReady})
	return err
}

// Listen returns a TCP or UDP socket in the cluster's network or the host's.
// The keeper holds it until Release, and the same arguments give the same socket.
func (c *Client) Listen(ctx context.Context, network, address string, onHost bool) (*os.File, error) {
	_, fds, err := c.call(ctx, request{Op: opListen, Socket: Socket{network, address, onHost}})
	if err != nil {
		return nil, err
	}
	if len(fds) != 1 {
		return nil, fmt.Errorf("listen on %s: %w", address, unix.EMFILE)
	}
	return os.NewFile(uintptr(fds[0]), network+" "+address), nil
}

// Release closes the keeper's copy of a socket.
func (c *Client) Release(ctx context.Context, network, address string, onHost bool) error {
	_, _, err := c.call(ctx, request{Op: opUnlisten, Socket: Socket{network, address, onHost}})
	return err
}

// Listening lists the sockets that the keeper holds.
func (c *Client) Listening(ctx context.Context) ([]Socket, error) {
	answer, _, err := c.call(ctx, request{Op: opListening})
	return answer.Sockets, err
}

// LookupHost resolves a name as the host does.
func (c *Client) LookupHost(ctx context.Context, name string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address}, nil
	}
	answer, _, err := c.call(ctx, request{Op: opLookup, Name: name})
	for i, address := range answer.Addresses {
		answer.Addresses[i] = address.Unmap()
	}
	return answer.Addresses, err
}

// DialHost connects in the host's network, trying each of a name's addresses.
func (c *Client) DialHost(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := c.LookupHost(ctx, host)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	for i, ip := range addresses {
		conn, dialErr := c.host.dialAmong(ctx, network, net.JoinHostPort(ip.String(), port), len(addresses)-i)
		if dialErr == nil {
			return conn, nil
		} else if err == nil {
			err = dialErr
		}
	}
	return nil, err
}
