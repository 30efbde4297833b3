//go:build linux

package parity

import (
	"fmt"
	"time"
)

const (
	slowStart = "sleep 5 & wait $!; "
	// longPreStop outlasts the endpoint's removal on a busy machine too.
	longPreStop = 15
)

// serving starts a Deployment of two pods with its Service, and waits until both answer.
func (s *Space) serving(name, podSpec string) (address string, pods []string) {
	s.Helper()
	address = s.service(name, "")
	s.workload("Deployment", name, "replicas: 2, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", podSpec)
	pods = s.activePods("app="+name, 2)
	s.rolledOut(name)
	s.answeredBy(address, pods...)
	return address, pods
}

func (s *Space) lossesInARollout(podSpec string) []error {
	s.Helper()
	address, old := s.serving("web", podSpec)
	return s.lossesDuring(address, func() {
		s.release(webDeployment, "v2")
		s.rolledOut("web")
		for _, pod := range old {
			s.AwaitGone(pod)
		}
	})
}

// checksDatabase gives the server a page that fails when the Service database does.
const checksDatabase = `echo 'location /database { proxy_pass http://database/; proxy_connect_timeout 5s; }' >/tmp/database.location; `

// lossesWithoutDatabase takes the database away while the pods, whose liveness probe asks for path, are under load.
func (s *Space) lossesWithoutDatabase(path string, meanwhile func(pods []string)) []error {
	s.Helper()
	database := s.service("database", "")
	s.workload("Deployment", "database", "", serverSpec("", readyOnPort))
	s.answeredBy(database, s.activePods("app=database", 1)...)
	address, pods := s.serving("web", serverSpec(checksDatabase+slowStart, fmt.Sprintf(`%s,
		startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 300},
		livenessProbe: {httpGet: {path: %s, port: 8080}, periodSeconds: 2, timeoutSeconds: 20}`, readyOnPort, path)))
	return s.lossesDuring(address, func() {
		s.resize("deployments/database", 0)
		s.refuses(database)
		meanwhile(pods)
	})
}

var _ = group("lost requests",
	Case{Name: "a rollout without a preStop loses requests", Covers: "EP-5 no-prestop", Slow: true,
		Run: func(s *Space) {
			s.wantLosses(s.lossesInARollout(serverSpec("", readyOnPort)), true)
		}},
	Case{Name: "a rollout without a readiness probe loses requests", Covers: "PROBE-2 no-readiness", Slow: true,
		Run: func(s *Space) {
			s.wantLosses(s.lossesInARollout(serverSpec(slowStart, preStopSleep(longPreStop))), true)
		}},
	Case{Name: "a rollout with a readiness probe and a preStop loses none",
		Covers: "EP-5 DEPLOY-4 web no-readiness no-prestop", Slow: true, Run: func(s *Space) {
			s.wantLosses(s.lossesInARollout(serverSpec(slowStart, readyOnPort+", "+preStopSleep(longPreStop))), false)
		}},
	Case{Name: "deleting a pod with a preStop loses none", Covers: "EP-5 no-prestop", Slow: true, Run: func(s *Space) {
		address, pods := s.serving("web", serverSpec("", readyOnPort+", "+preStopSleep(longPreStop)))
		s.wantLosses(s.lossesDuring(address, func() {
			s.Delete(pods[0])
			s.AwaitGone(pods[0])
		}), false)
	}},
	Case{Name: "liveness that checks the database restarts every pod", Covers: "PROBE-8 cascade", Slow: true,
		Run: func(s *Space) {
			s.wantLosses(s.lossesWithoutDatabase("/database", func(pods []string) {
				for _, pod := range pods {
					s.Await(pod, "restarted", func(p Sight) bool { return p.Container("app").RestartCount > 0 })
				}
				linger()
			}), true)
		}},
	Case{Name: "liveness that checks only its own server rides out the database", Covers: "PROBE-8 cascade", Slow: true,
		Run: func(s *Space) {
			s.wantLosses(s.lossesWithoutDatabase("/", func(pods []string) {
				time.Sleep(8 * time.Second) // four probes
				for _, pod := range pods {
					Equal(s, "the restarts", s.Latest(pod).Restarts, "0")
				}
			}), false)
		}},
	Case{Name: "a kept connection outlives its endpoint and breaks with its pod",
		Covers: "EP-4 EP-5 keep-alive-outlives-endpoint", Slow: true, Run: func(s *Space) {
			address, _ := s.serving("web", serverSpec("", readyOnPort+", "+preStopSleep(longPreStop)))
			kept, err := s.dialWeb(address)
			s.Must(err)
			defer kept.Close()
			pinned, err := kept.ask()
			s.Must(err)
			deleted := s.Delete(pinned)
			var lastAnswer time.Time
			s.wantLosses(s.lossesDuring(address, func() {
				s.Until("the kept connection to break", func() error {
					pod, err := kept.ask()
					if err != nil {
						return nil
					}
					lastAnswer = time.Now()
					Equal(s, "the pod on the kept connection", pod, pinned)
					return fmt.Errorf("%s answers", pod)
				})
			}), false)
			s.Between("the last answer on the kept connection", deleted, lastAnswer, longPreStop/2, 600)
		}},
)
