package traffic

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const (
	floodConnections = 3500
	maxCarrierBytes  = 300e6
)

// flood is what each of many connections to the Ingress sends before it falls silent.
type flood struct {
	name, port string
	overTLS    bool
	sends      func(host string) string
}

func post(host string) string { return "POST / HTTP/1.1\r\nHost: " + host + "\r\n" }

func manyFields(host string) string {
	text := []byte(post(host))
	for i := range 6000 {
		text = fmt.Appendf(text, "H%x: v\r\n", i)
	}
	return string(text)
}

func http2Flood(send func(*http2.Framer, string)) func(string) string {
	return func(host string) string {
		sent := bytes.NewBufferString(http2.ClientPreface)
		framer := http2.NewFramer(sent, nil)
		_ = framer.WriteSettings() // a buffer takes everything
		send(framer, host)
		return sent.String()
	}
}

func unfinishedHeaderBlock(framer *http2.Framer, _ string) {
	acceptEncoding := bytes.Repeat([]byte{0x90}, 4000) // one byte each, from HPACK's static table
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: acceptEncoding})
}

func streamsWithoutTheirBodies(framer *http2.Framer, host string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for stream := range uint32(20) {
		block.Reset()
		for _, field := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":authority", host}, {":path", "/"}, {"content-length", "65536"},
		} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: 2*stream + 1, BlockFragment: block.Bytes(), EndHeaders: true,
		})
	}
}

func streamsWithMostOfTheirBodies(framer *http2.Framer, host string) {
	streamsWithoutTheirBodies(framer, host)
	for frame := range uint32(15) {
		_ = framer.WriteData(2*(frame/3)+1, false, make([]byte, 16<<10))
	}
}

var floods = []flood{
	{"headers", "80", false, manyFields},
	{"long-line", "80", false, func(host string) string { return post(host) + "A: " + strings.Repeat("x", 240<<10) }},
	{"bodies", "80", false, func(host string) string {
		return post(host) + "Content-Length: 65536\r\n\r\n" + strings.Repeat("x", 65000)
	}},
	{"uploads", "80", false, func(host string) string {
		return post(host) + "Content-Length: 9999999\r\n\r\n" + strings.Repeat("x", 65000)
	}},
	{"handshakes", "443", false, func(string) string {
		return strings.Repeat("\x16\x03\x01\x40\x00\x01\x00\xff\xff"+strings.Repeat("\x00", 16<<10-4), 3)
	}},
	{"tls-idle", "443", true, func(host string) string { return post(host) + "\r\n" }},
	{"tls-headers", "443", true, manyFields},
	{"http2-idle", "80", false, http2Flood(func(*http2.Framer, string) {})},
	{"http2-headers", "80", false, http2Flood(unfinishedHeaderBlock)},
	{"http2-streams", "80", false, http2Flood(streamsWithoutTheirBodies)},
	{"http2-bodies", "80", false, http2Flood(streamsWithMostOfTheirBodies)},
}

// BenchmarkFloods leaves 3,500 connections to the Ingress unfinished, in each of several ways, and reports the
// server's peak resident memory. It fails above 300 MB, or if an ordinary request is lost meanwhile.
// Run it with -benchtime 1x.
func BenchmarkFloods(b *testing.B) {
	for _, flood := range floods {
		b.Run(flood.name, func(b *testing.B) {
			w := deploy(b, testenv.Start(b, "--runtime", "process", "--allow-egress=false"), 1)
			sends := flood.sends(w.host)
			for b.Loop() {
				for i := range floodConnections {
					flood.open(w, sends)
					if i%100 != 99 {
						continue
					}
					if _, err := w.get(w.ingress); err != nil {
						b.Errorf("after %d connections, an ordinary request got: %v", i, err)
					}
				}
			}
			process := must(procfs.NewProc(must(carrier.List(w.DataDir))[0].PID))
			peak := float64(must(process.NewStatus()).VmHWM)
			b.ReportMetric(peak/1e6, "peak-MB")
			if peak > maxCarrierBytes {
				b.Errorf("the carrier grew to %.0f MB", peak/1e6)
			}
		})
	}
}

func (f flood) open(w *workload, sends string) {
	conn := must(w.Dial(w.t.Context(), "tcp", net.JoinHostPort(addressing.Gateway.String(), f.port)))
	w.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	sender := conn
	if f.overTLS {
		sender = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	_, _ = io.WriteString(sender, sends) // the server may cut it off
}
