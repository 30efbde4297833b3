package router

import (
	"bufio"
	"cmp"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// statusClientGone is nginx's status for a request whose client left before the answer.
const statusClientGone = 499

// serverName is shared by all answers. It has no spare capacity, so adding a value copies it.
var serverName = []string{"evenkeel"}

// exchange is one request and its answer. As a ResponseWriter, it edits the answer's header and takes notes.
type exchange struct {
	http.ResponseWriter
	start  time.Time
	client Client
	path   string // before any rewrite

	rule    *Rule
	backend *Backend
	reached *route.Backend // the last pod that was tried
	limits  *limits        // nil if the rule has none

	status int
	sent   int64
}

func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	x.client.SetForwarded(r.Out.Header)
	r.Out.Host = cmp.Or(x.rule.HostRewrite, r.Out.Host)
	x.rule.RequestHeaders.apply(r.Out.Header)
	x.backend.RequestHeaders.apply(r.Out.Header)
}

func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK && x.status == 0 {
		x.status = status
		x.editHeader()
		x.limits.awaitAnswer()
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) editHeader() {
	header := x.Header()
	if header["Server"] == nil {
		header["Server"] = serverName
	}
	if x.rule != nil {
		x.rule.ResponseHeaders.apply(header)
	}
	if x.backend != nil {
		x.backend.ResponseHeaders.apply(header)
	}
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.status == 0 {
		x.WriteHeader(http.StatusOK)
	}
	x.limits.awaitClient()
	n, err := x.ResponseWriter.Write(p)
	x.limits.awaitAnswer()
	x.sent += int64(n)
	return n, err
}

// Hijack starts a tunnel, such as a WebSocket, which no timeout ends.
func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.status = http.StatusSwitchingProtocols
	x.limits.lift()
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

// Unwrap is for http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) route() Route {
	if x.rule == nil {
		return Route{}
	}
	return x.rule.Route
}

func (x *exchange) service() string {
	if x.backend == nil || x.backend.Port == nil {
		return ""
	}
	return x.backend.Port.Service.Name
}

func (x *exchange) revision() string {
	if x.reached == nil {
		return ""
	}
	return x.reached.Revision()
}
