package crash

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// lasting is a server of slow downloads, and an Ingress for the Service "steady".
const lasting = `
apiVersion: v1
kind: Pod
metadata: {name: downloads, labels: {app: downloads}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
  - name: app
    image: python
    readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 60}
    command:
    - /usr/bin/python3
    - -c
    - |
      import http.server, time
      class Slow(http.server.BaseHTTPRequestHandler):
          def do_GET(self):
              self.send_response(200)
              self.send_header("Content-Length", 60 * 4096)
              self.end_headers()
              for part in range(60):
                  self.wfile.write(bytes([part]) * 4096)
                  time.sleep(0.05)
          def log_message(self, *arguments):
              pass
      http.server.ThreadingHTTPServer(("", 8080), Slow).serve_forever()
---
apiVersion: v1
kind: Service
metadata: {name: downloads}
spec: {type: NodePort, selector: {app: downloads}, ports: [{port: 80, targetPort: 8080, appProtocol: http}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: steady}
spec: {defaultBackend: {service: {name: steady, port: {number: 81}}}}
---
`

// download takes three seconds, and checks every byte.
func download(address string) error {
	client := http.Client{Timeout: testenv.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := bufio.NewReader(response.Body)
	for i := range 60 * 4096 {
		if got, err := body.ReadByte(); err != nil || got != byte(i/4096) {
			return fmt.Errorf("%s: byte %d is %d (%w)", response.Status, i, got, err)
		}
	}
	if _, err := body.ReadByte(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("the download goes on (%w)", err)
	}
	return nil
}

// echoSocket is a WebSocket to the demo server.
type echoSocket struct{ *websocket.Conn }

func openSocket(address string) (echoSocket, error) {
	conn, response, err := websocket.DefaultDialer.Dial("ws://"+address+"/ws", nil)
	if response != nil {
		response.Body.Close()
	}
	return echoSocket{conn}, err
}

func (s echoSocket) echo(n int) error {
	sent := fmt.Sprint("message-", n)
	if err := s.WriteMessage(websocket.TextMessage, []byte(sent)); err != nil {
		return err
	}
	_ = s.SetReadDeadline(time.Now().Add(testenv.Patience))
	_, got, err := s.ReadMessage()
	if err == nil && string(got) != sent {
		err = fmt.Errorf("sent %q and got %q", sent, got)
	}
	return err
}

// chat keeps a WebSocket of its own for a second or two.
func chat(address string) error {
	socket, err := openSocket(address)
	if err != nil {
		return err
	}
	defer socket.Close()
	for n := 0; n < 100 && err == nil; n++ {
		err = socket.echo(n)
	}
	return err
}

const postgresServer = `
apiVersion: v1
kind: Pod
metadata: {name: database, labels: {app: database}}
spec:
  terminationGracePeriodSeconds: 0
  securityContext: {runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
  volumes: [{name: data, emptyDir: {}}]
  containers:
  - name: postgres
    image: postgres
    volumeMounts: [{name: data, mountPath: /data}]
    readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1, timeoutSeconds: 60}
    command:
    - sh
    - -ec
    - |
      PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
      initdb --no-sync --no-locale -U app -D /data/pg
      echo 'host all all all trust' >>/data/pg/pg_hba.conf
      exec postgres -D /data/pg -h '*' -k /tmp
---
apiVersion: v1
kind: Service
metadata: {name: database}
spec: {selector: {app: database}, ports: [{port: 5432}]}
`

// pool keeps four connections to the database, and never opens another. It reports each one that breaks.
const pool = `PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
until pg_isready -q -h database -U app; do sleep 0.2; done
echo 'SELECT pg_sleep(0.1)' | exec pgbench -n -c 4 -T 86400 -P 1 -f - -h database -U app postgres`

// startPool runs PostgreSQL and a pod that queries it through its Service.
func (s site) startPool() (verify func()) {
	s.t.Helper()
	testkit.Need(s.t, "pgbench")
	s.Apply(s.t, postgresServer)
	must(s.awaitPod("database", ready))
	client := script("pool", pool, "")
	client.Spec.TerminationGracePeriodSeconds = new(int64(0))
	check(s.create(client))
	awaitProgress := func(beyond int) (log string) {
		testenv.Eventually(s.t, "the pool to query", func() (err error) {
			log, err = s.log("pool")
			if err == nil && strings.Count(log, "progress:") <= beyond {
				err = fmt.Errorf("its log ends in %q", log[max(0, len(log)-500):])
			}
			return err
		})
		return log
	}
	awaitProgress(0)
	return func() {
		s.t.Helper()
		log := awaitProgress(strings.Count(awaitProgress(0), "progress:"))
		for line := range strings.Lines(log) {
			if strings.Contains(line, "error") || strings.Contains(line, "abort") {
				s.t.Errorf("the pool says: %s", line)
			}
		}
	}
}
