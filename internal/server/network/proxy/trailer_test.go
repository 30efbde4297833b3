package proxy

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

func TestARequestsTrailersKeepTheirValues(t *testing.T) {
	f := newFixture(t, route.Safe)
	f.httpPod(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "sum="+r.Trailer.Get("Checksum"))
	})
	conn := f.adopt(net.Dial("tcp", f.httpFront()))
	must(io.WriteString(conn, "POST / HTTP/1.1\r\nHost: web\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n"+
		"Trailer: Checksum\r\n\r\n2\r\nhi\r\n0\r\nChecksum: 42\r\n\r\n"))
	if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), "sum=42") {
		t.Errorf("got %q", answer)
	}
}
