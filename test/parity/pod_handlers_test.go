//go:build linux

package parity

import "fmt"

const redirects = `server { listen 8080; listen 8081;
	location = /away { return 302 http://elsewhere.invalid/broken; }
	location = /here { return 302 /broken; }
	location = /port { return 302 http://$server_addr:8081/broken; }
	location = /loop { return 302 /loop; }
	location = /broken { return 500; } }`

func redirected(s *Space, path string) *Log {
	s.nginx("p", redirects,
		listening+`, readinessProbe: {httpGet: {path: `+path+`, port: 8080}, periodSeconds: 2, timeoutSeconds: 30}`, "")
	return s.Follow("p", "app")
}

// stalling makes the answer for name stop after a status and some bytes, while /tmp/stall exists.
func stalling(name string, status, bytes int) string {
	return fmt.Sprintf(`echo 'printf "HTTP/1.0 %d X\r\n\r\n%%%dd" 0; [ ! -e /tmp/stall ] || sleep 8' >/tmp/%s.sh; `,
		status, bytes, name)
}

// healthService answers gRPC's health check from a file: one frame that holds the status.
const healthService = `server { listen 8080 http2; root /tmp; default_type application/grpc; error_page 405 =200 /status; add_trailer grpc-status 0;
	location / { return 405; } location = /status {} }`

var _ = group("handlers",
	Case{Name: "statuses below 400 pass", Covers: "HTTP-2", Run: func(s *Space) {
		s.nginx("p",
			`server { listen 8080; location = /a { return 204; } location = /b { return 399 body; } location = /c { return 400 body; } }`,
			`startupProbe: {httpGet: {path: /a, port: 8080}, periodSeconds: 1, failureThreshold: 200},
			livenessProbe: {httpGet: {path: /b, port: 8080}, periodSeconds: 1, timeoutSeconds: 30},
			readinessProbe: {httpGet: {path: /c, port: 8080}, periodSeconds: 1, timeoutSeconds: 30}`, "")
		s.Follow("p", "app").AwaitLines("/b$", 3)
		s.AwaitEvent("p", "^Warning Unhealthy: Readiness probe failed: HTTP probe failed with statuscode: 400$")
		s.NoEvent("p", "Liveness probe failed")
	}},
	Case{Name: "a probe does not reach the pod's localhost", Covers: "HTTP-1 TCP-1", Run: func(s *Space) {
		s.App("p", `readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, initialDelaySeconds: 2}`,
			`httpd -p 127.0.0.1:8080; `+polite)
		s.awaitRepeats("p",
			`^Warning Unhealthy: Readiness probe failed: dial tcp 10\.244\.[\d.]+:8080: connect: connection refused$`,
			4)
		s.neverReady("p")
	}},
	Case{Name: "a port name resolves in its own container only", Covers: "HTTP-1 PROBE-11 unknown-port-name",
		Run: func(s *Space) {
			const probe = `readinessProbe: {httpGet: {port: web}, periodSeconds: 1, timeoutSeconds: 30}`
			s.Pod("p",
				`containers: [{name: a, ports: [{name: web, containerPort: 8080}], `+probe+`}, {name: b, `+probe+`}]`,
				server, polite)
			s.Await("p", "half ready", func(p Sight) bool { return p.Container("a").Ready })
			s.awaitRepeats("p", `Readiness probe errored and resulted in unknown state: .*"web"`, 3)
			Equal(s, "the columns", s.Latest("p").Columns, "1/2 Running")
		}},
	Case{Name: "a probe sends its query and headers", Covers: "HTTP-1 HTTP-3", Run: func(s *Space) {
		s.nginx("p",
			`log_format all '$request_uri|$http_user_agent|$http_accept|$http_accept_encoding|$http_connection|$host'; server { listen 8080; access_log /dev/stdout all; return 200; }`,
			listening+`, env: [{name: A, value: b}], readinessProbe: {httpGet: {path: "/plain?a=$(A)", port: 8080}, periodSeconds: 1},
			livenessProbe: {periodSeconds: 1, timeoutSeconds: 30, httpGet: {path: /custom, port: 8080,
			httpHeaders: [{name: User-Agent, value: mine}, {name: Accept, value: ""}, {name: Host, value: shop.example}]}}`, "")
		log := s.Follow("p", "app")
		s.Match("the plain request", log.AwaitLines("^/plain", 1)[0].Text,
			`^/plain\?a=\$\(A\)\|kube-probe/1\.\d+\|\*/\*\|-\|close\|10\.244\.`)
		Equal(s, "the custom request", log.AwaitLines("^/custom", 1)[0].Text, "/custom|mine|-|-|close|shop.example")
	}},
	Case{Name: "a slow answer fails at the timeout", Covers: "HTTP-2 PROBE-1 PROBE-5 slow-server", Run: func(s *Space) {
		s.App("p", listening+`, livenessProbe: {`+ask("live?9")+`, periodSeconds: 1, timeoutSeconds: 2}`, server)
		log := s.Follow("p", "app")
		s.Between("TERM", log.Await("^live"), log.Await("TERM"), 5, 10)
		if probes := len(log.Lines("^live")); probes != 3 {
			s.Mistimed("the server saw %d probes, want 3", probes)
		}
		s.AwaitEvent("p",
			`Liveness probe failed: Get "http://[\d.]+:8080/cgi-bin/p/live\?9": context deadline exceeded \(Client.Timeout exceeded while awaiting headers\)$`)
		s.awaitRestarts("p", "app", 1)
	}},
	Case{Name: "a redirect to another host passes with a warning", Covers: "HTTP-4 probe-redirects",
		Run: func(s *Space) {
			log := redirected(s, "/away")
			s.AwaitReady("p")
			s.AwaitEvent("p",
				"^Warning ProbeWarning: Readiness probe warning: Probe terminated redirects, Response body: .*302 Found")
			Equal(s, "requests for the target", log.Lines("broken"), nil)
		}},
	Case{Name: "a redirect on the same host is followed", Covers: "HTTP-4 probe-redirects", Run: func(s *Space) {
		redirected(s, "/here").Await("8080 /broken")
		s.AwaitEvent("p", "Readiness probe failed: HTTP probe failed with statuscode: 500$")
		s.neverReady("p")
	}},
	Case{Name: "a redirect to another port is followed", Covers: "HTTP-4 probe-redirects", Run: func(s *Space) {
		redirected(s, "/port").Await("8081 /broken")
		s.AwaitEvent("p", "Readiness probe failed: HTTP probe failed with statuscode: 500$")
		s.neverReady("p")
	}},
	Case{Name: "the tenth redirect fails", Covers: "HTTP-4 probe-redirects", Run: func(s *Space) {
		redirected(s, "/loop").AwaitLines("/loop", 10)
		s.AwaitEvent("p", `Readiness probe failed: Get "/loop": stopped after 10 redirects$`)
		s.neverReady("p")
	}},
	Case{Name: "a body is read only to 10 KiB", Covers: "HTTP-5 stalled-body", Run: func(s *Space) {
		s.App("p", listening+`, readinessProbe: {`+ask("ready")+`, periodSeconds: 2, timeoutSeconds: 7}`,
			"touch /tmp/stall; "+stalling("ready", 200, 51200)+server)
		s.AwaitReady("p")
		s.NoEvent("p", "Readiness probe errored")
	}},
	Case{Name: "a body that stalls early is no verdict whatever its status", Covers: "HTTP-5 PROBE-11 stalled-body",
		Run: func(s *Space) {
			s.App("p",
				listening+`, readinessProbe: {`+ask("ready")+`, periodSeconds: 5, timeoutSeconds: 2}, livenessProbe: {`+ask("live")+`, periodSeconds: 5, timeoutSeconds: 2, failureThreshold: 1}`,
				"touch /tmp/stall; "+stalling("ready", 200, 100)+stalling("live", 500, 100)+server)
			log := s.Follow("p", "app")
			first := s.AwaitEvent("p",
				`Liveness probe (failed|errored and resulted in failure state: context deadline exceeded \(Client.Timeout or context cancellation while reading body\))`)
			if matches(first.Object.Message, "probe failed") {
				s.Mistimed("%s", first.Object.Message)
			}
			s.NotBefore("the event", log.AwaitLines("^live", 3)[2].At, first.At, 0)
			s.AwaitEvent("p", "Readiness probe errored and resulted in failure state")
			s.neverReady("p")
		}},
	Case{Name: "a ready server that starts to stall stays ready", Covers: "HTTP-5 PROBE-11 stalled-body",
		Run: func(s *Space) {
			s.App("p",
				listening+`, readinessProbe: {`+ask("ready")+`, periodSeconds: 1, timeoutSeconds: 2, failureThreshold: 1}`, stalling("ready", 200, 100)+server)
			s.AwaitReady("p")
			s.Exec("p", "", "touch /tmp/stall")
			s.awaitRepeats("p", "Readiness probe errored and resulted in failure state", 2)
			if !s.Latest("p").IsReady() {
				s.Mistimed("the pod is unready")
			}
		}},
	Case{Name: "an exec probe reports its output", Covers: "EXEC-1 PROBE-10", Run: func(s *Space) {
		s.App("p",
			`readinessProbe: {exec: {command: [sh, -c, "echo second >&2; echo first; exit 3"]}, periodSeconds: 3, timeoutSeconds: 30}`, polite)
		s.AwaitEvent("p", `^Warning Unhealthy: Readiness probe failed: first\nsecond\s*$`)
	}},
	Case{Name: "an exec probe fails at its timeout and is killed", Covers: "EXEC-1 exec-probe-timeout probe-edges",
		Run: func(s *Space) {
			s.App("p", `readinessProbe: {exec: {command: [sleep, "1000"]}, periodSeconds: 2}`, polite)
			s.awaitRepeats("p",
				`^Warning Unhealthy: Readiness probe failed: command timed out: "sleep 1000" timed out after 1s$`, 4)
			if left := s.Exec("p", "", `ps | grep -c 'sleep 100[0]'; true`); !matches(left, "^[01]\n") {
				s.Mistimed("%s probes are running", left)
			}
			s.neverReady("p")
		}},
	Case{Name: "a probe whose program is missing is no verdict",
		Covers: "EXEC-1 PROBE-11 probe-edges unknown-port-name", Run: func(s *Space) {
			s.App("live",
				`livenessProbe: {exec: {command: [/bin/absent]}, periodSeconds: 3, timeoutSeconds: 30, failureThreshold: 1}`, polite)
			s.App("ready", `readinessProbe: {exec: {command: [absent]}, periodSeconds: 5, timeoutSeconds: 30}`, polite)
			s.awaitRepeats("live",
				`Liveness probe errored and resulted in unknown state: .*/bin/absent.*no such file or directory`, 2)
			s.AwaitEvent("ready",
				`Readiness probe errored and resulted in unknown state: .*executable file not found in \$PATH`)
			s.AwaitReady("live")
			s.undisturbed("live")
			s.neverReady("ready")
		}},
	Case{Name: "probes expand only literal variables and hooks none", Covers: "EXEC-2", Run: func(s *Space) {
		s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {BULK: bulk}}`)
		s.App("p",
			`envFrom: [{configMapRef: {name: c}}], env: [{name: PLAIN, value: plain}, {name: FIELD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],
			lifecycle: {postStart: {exec: {command: [sh, -c, 'echo "hook $0" >>/proc/1/fd/1', "$(PLAIN)"]}}},
			startupProbe: {periodSeconds: 2, timeoutSeconds: 30, exec: {command: [sh, -c, 'echo "probe $0" >>/proc/1/fd/1', "$(PLAIN),$(FIELD),$(BULK)"]}}`, polite)
		log := s.Follow("p", "app")
		Equal(s, "the probe", log.AwaitLines("^probe", 1)[0].Text, "probe plain,,$(BULK)")
		Equal(s, "the hook", log.AwaitLines("^hook", 1)[0].Text, "hook $(PLAIN)")
	}},
	Case{Name: "only SERVING passes a gRPC probe", Covers: "GRPC-1", Run: func(s *Space) {
		s.nginx("p", healthService,
			listening+`, readinessProbe: {grpc: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}`,
			`printf '\0\0\0\0\2\10\2' >/tmp/status`)
		s.AwaitEvent("p",
			`^Warning Unhealthy: Readiness probe failed: service unhealthy \(responded with "NOT_SERVING"\)$`)
		s.neverReady("p")
		s.Exec("p", "", `printf '\0\0\0\0\2\10\1' >/tmp/status`)
		s.AwaitReady("p")
	}},
	Case{Name: "a closed port uses up a gRPC probe's timeout", Covers: "GRPC-1", Run: func(s *Space) {
		s.App("p", `readinessProbe: {grpc: {port: 9}, periodSeconds: 2}`, polite)
		s.AwaitEvent("p", `Readiness probe failed: timeout: failed to connect service "[\d.]+:9" within 1s: `)
	}},
)
