package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// FuzzPodAnswers checks that whatever a pod says, the client gets an answer in HTTP or a closed
// connection, and nothing of it is left over for the next client.
func FuzzPodAnswers(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi",
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra",
		"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: A\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nUpgrade: unasked\r\nConnection: upgrade\r\n\r\n",
		"HTTP/1.1 101 Switching To Nothing\r\n\r\n",
		"HTTP/1.1 099 Low\r\n\r\n",
		"HTTP/1.0 200 OK\r\n\r\nuntil the end",
		"not HTTP",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		fixture := newFixture(t, route.Safe)
		listener := fixture.listen()
		fixture.route(listener.Addr())
		var pod sync.WaitGroup
		defer pod.Wait()
		defer listener.Close()
		pod.Go(func() { answerInTurn(listener, said, []byte("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nown")) })

		first, closed := fixture.overPipe(nil)
		must(io.WriteString(first, "POST / HTTP/1.1\r\nHost: web\r\nConnection: close\r\n\r\n"))
		if got := must(io.ReadAll(first)); len(got) > 0 && !bytes.HasPrefix(got, []byte("HTTP/1.1 ")) {
			t.Errorf("the client got %q", got)
		}
		<-closed
		second, _ := fixture.overPipe(nil)
		if got := (httpClient{second, bufio.NewReader(second)}).do(http.MethodGet, ""); got != "200 own" {
			t.Errorf("the next client got %q", got)
		}
	})
}

// answerInTurn gives each answer on a connection of its own.
func answerInTurn(listener *net.TCPListener, answers ...[]byte) {
	for _, answer := range answers {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = conn.Write(answer) // the proxy may give up half way
		}
		conn.Close()
	}
}
