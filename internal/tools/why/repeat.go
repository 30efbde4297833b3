package why

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/transport/spdy"
)

// A node keeps only the status code of an HTTP probe, and follows a redirect on
// the same host without reporting it. So the request is made once more, from here.

const (
	repeatTimeout = 3 * time.Second
	replyBytes    = 4096
	headerBytes   = 1 << 20
)

const noPortForward = "A port-forward to the pod failed, so its probes could not be tried from inside it."

type probeName struct{ container, kind string }

// reply is the first answer to a probe's request. No redirect is followed.
type reply struct {
	status         int
	location, body string
}

func (c *Cluster) repeatProbes(ctx context.Context, p *pod) {
	ctx, cancel := context.WithTimeout(ctx, repeatTimeout)
	defer cancel()
	var running sync.WaitGroup
	var mu sync.Mutex
	p.replies, p.ports = map[probeName]reply{}, map[int]portState{}
	for _, container := range p.containers() {
		for _, port := range container.portsInDoubt() {
			running.Go(func() {
				state := c.examinePort(ctx, p, port)
				mu.Lock()
				defer mu.Unlock()
				p.ports[port] = state
			})
		}
		for _, kind := range probeKinds {
			spec := container.probe(kind)
			// A probe with a host of its own does not ask the pod.
			if spec == nil || spec.HTTPGet == nil || spec.HTTPGet.Host != "" || container.status.State.Running == nil {
				continue
			}
			if port := container.port(spec.HTTPGet.Port); port != 0 {
				running.Go(func() {
					// Without an answer there is no more evidence than the node gave, which is no fault.
					if got, err := c.get(ctx, p, port, spec.HTTPGet); err == nil {
						mu.Lock()
						defer mu.Unlock()
						p.replies[probeName{container.Name, kind}] = got
					}
				})
			}
		}
	}
	running.Wait()
}

// port is 0 for a name that the container does not declare.
func (c *container) port(ref intstr.IntOrString) int {
	for _, port := range c.Ports {
		if ref.Type == intstr.String && port.Name == ref.StrVal {
			return int(port.ContainerPort)
		}
	}
	return ref.IntValue()
}

func (c *Cluster) get(ctx context.Context, p *pod, port int, action *corev1.HTTPGetAction) (reply, error) {
	conn, err := c.forward(ctx, p, port)
	if err != nil {
		p.snapshot.addNote(noPortForward)
		return reply{}, err
	}
	if action.Scheme == corev1.URISchemeHTTPS {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}) // as the node does
	}
	location, err := url.Parse(action.Path)
	if err != nil {
		location = &url.URL{Path: action.Path}
	}
	location.Scheme, location.Host = "http", net.JoinHostPort(p.Status.PodIP, strconv.Itoa(port))
	request := &http.Request{Method: http.MethodGet, URL: location, Header: http.Header{}, Close: true}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	request.Header.Set("User-Agent", cmp.Or(request.Header.Get("User-Agent"), "kube-probe/evenkeel-why"))
	request.Header.Set("Accept", cmp.Or(request.Header.Get("Accept"), "*/*"))
	if err := request.Write(conn); err != nil {
		return reply{}, err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, headerBytes)), request)
	if err != nil {
		return reply{}, err
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, replyBytes)) // a part will do
	return reply{response.StatusCode, response.Header.Get("Location"), strings.TrimSpace(string(body))}, nil
}

// forward connects to a port of the pod, until ctx ends.
func (c *Cluster) forward(ctx context.Context, p *pod, port int) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	// The SPDY client waits for an answer whatever ctx says. A tunnel that opens late closes at once.
	opened := make(chan outcome, 1)
	go func() {
		conn, err := c.openTunnel(ctx, p, port)
		opened <- outcome{conn, err}
	}()
	select {
	case o := <-opened:
		return o.conn, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Cluster) openTunnel(ctx context.Context, p *pod, port int) (net.Conn, error) {
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	address := c.client.CoreV1().RESTClient().Post().Namespace(p.Namespace).Resource("pods").Name(p.Name).
		SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), nil)
	if err != nil {
		return nil, err
	}
	tunnel, _, err := spdy.NegotiateStreaming(upgrader,
		&http.Client{Transport: transport}, request, "portforward.k8s.io")
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	context.AfterFunc(ctx, func() {
		near.Close()
		tunnel.Close()
	})
	header := http.Header{}
	header.Set(corev1.PortHeader, strconv.Itoa(port))
	header.Set(corev1.PortForwardRequestIDHeader, "0")
	header.Set(corev1.StreamType, corev1.StreamTypeError)
	failures, err := tunnel.CreateStream(header)
	if err != nil {
		return nil, err
	}
	header.Set(corev1.StreamType, corev1.StreamTypeData)
	data, err := tunnel.CreateStream(header)
	if err != nil {
		return nil, err
	}
	// Each copy ends with the tunnel, and the reader of near sees any failure as an early end.
	go func() { _, _ = io.Copy(data, far) }()
	go func() {
		_, _ = io.Copy(far, data)
		far.Close()
	}()
	go func() {
		if n, _ := io.Copy(io.Discard, failures); n > 0 {
			far.Close()
		}
	}()
	return near, nil
}
