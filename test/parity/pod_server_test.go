//go:build linux

package parity

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// listen starts a server on port 8080. It answers /cgi-bin/p/NAME?SECONDS after that long, with 500 if
// /tmp/NAME.fails exists and else 200, having logged "NAME STATUS". /tmp/NAME.sh replaces all but the log line.
const listen = `mkdir -p /www/cgi-bin; echo hello >/www/index.html
cat >/www/cgi-bin/p <<'END'
#!/bin/sh
name=${PATH_INFO#/} status=200
[ -e /tmp/$name.fails ] && status=500
echo "$name $status" >>/proc/1/fd/1
[ -e /tmp/$name.sh ] && . /tmp/$name.sh && exit
[ -z "$QUERY_STRING" ] || sleep $QUERY_STRING
printf 'HTTP/1.0 %s X\r\n\r\nbody' $status
END
chmod +x /www/cgi-bin/p; httpd -p 8080 -h /www; `

const server = listen + polite

// listening holds the other probes back until the server is there.
const listening = `startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 200}`

// ask is a handler that calls the server.
func ask(name string) string {
	return fmt.Sprintf(`httpGet: {path: "/cgi-bin/p/%s", port: 8080}`, name)
}

// often is a probe of each second that a slow machine does not time out.
func often(name string) string { return ask(name) + `, periodSeconds: 1, timeoutSeconds: 30` }

// App creates a pod of one container, app, with more fields in YAML's flow style.
func (s *Space) App(name, fields, script string) time.Time {
	s.Helper()
	return s.Pod(name, `containers: [{name: app, `+fields+`}]`, script)
}

// nginx creates a pod whose nginx has these server blocks, after a script has run.
func (s *Space) nginx(name, servers, fields, script string) {
	s.Helper()
	s.App(name, "image: "+testimage.NginxName+", "+fields, script+`
cat >/tmp/nginx.conf <<'END'
user nginx; daemon off; events {}
http { log_format path '$server_port $uri'; access_log /dev/stdout path; absolute_redirect off; `+servers+` }
END
exec nginx -c /tmp/nginx.conf`)
}

// spaced requires lines to come at a period, on average.
func (s *Space) spaced(what string, lines []Line, period float64) {
	s.Helper()
	whole := period * float64(len(lines)-1)
	s.Between(what, lines[0].At, lines[len(lines)-1].At, whole-0.9, whole+1.9)
}

// undisturbed checks that a pod is ready and has never restarted.
func (s *Space) undisturbed(pod string) {
	s.Helper()
	now := s.Latest(pod)
	Equal(s, pod, now.Columns+" "+now.Restarts, "1/1 Running 0")
	s.NoEvent(pod, "Killing")
}

// neverReady checks that a pod has not been ready so far.
func (s *Space) neverReady(pod string) {
	s.Helper()
	Equal(s, "the readiness of "+pod,
		s.Sequence(pod, func(p Sight) string { return fmt.Sprint(p.IsReady()) }), []string{"false"})
}

// awaitRestarts returns the first state in which a container has restarted that often.
func (s *Space) awaitRestarts(pod, container string, count int32) Sight {
	s.Helper()
	return s.Await(pod, fmt.Sprint("restarted ", count, " times"), func(p Sight) bool {
		return p.Container(container).RestartCount >= count
	})
}

// awaitRepeats waits for an event to have been counted that often.
func (s *Space) awaitRepeats(pod, pattern string, count int32) {
	s.Helper()
	s.await(fmt.Sprintf("%d events of %s like %q", count, pod, pattern), func() bool {
		var total int32
		for _, event := range s.Events(pod) {
			if matches(eventLine(event), pattern) {
				total += event.Count
			}
		}
		return total >= count
	})
}

// output waits for a pod to end, and returns the log of its container app.
func (s *Space) output(pod string) string {
	s.Helper()
	s.Await(pod, "final", isFinal)
	log, err := s.Pods.GetLogs(pod, &corev1.PodLogOptions{Container: "app"}).DoRaw(s.ctx)
	s.Must(err)
	return string(log)
}

func columns(p Sight) string { return p.Columns }
