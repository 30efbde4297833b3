//go:build linux

package parity

import (
	"fmt"
	"net/http"
)

const (
	webSlices = "endpointslices?labelSelector=kubernetes.io/service-name=web"
	// endpointState is ready, serving and terminating.
	endpointState = "{.items[*].endpoints[*].conditions.ready} {.items[*].endpoints[*].conditions.serving} " +
		"{.items[*].endpoints[*].conditions.terminating}"
	legacyLists = "ready:{.subsets[*].addresses[*].targetRef.name} " +
		"unready:{.subsets[*].notReadyAddresses[*].targetRef.name}"
)

var _ = group("services",
	Case{Name: "a slice follows a pod from unready to terminating", Covers: "EP-1 EP-3 EP-5 web", Run: func(s *Space) {
		s.service("web", "")
		ip := s.gatedServer("a")
		s.reaches(webSlices, "{.items[*].endpoints[*].addresses[*]} "+endpointState, ip+" false false false")
		s.reaches("endpoints/web", legacyLists, "ready: unready:a")
		s.setGate("a", true)
		s.reaches(webSlices, endpointState, "true true false")
		s.reaches("endpoints/web", legacyLists, "ready:a unready:")
		s.Delete("a")
		s.reaches(webSlices, endpointState, "false true true")
		s.reaches("endpoints/web", legacyLists, "ready: unready:")
	}},
	Case{Name: "publishNotReadyAddresses sends traffic to an unready pod", Covers: "EP-1", Run: func(s *Space) {
		address := s.service("web", "publishNotReadyAddresses: true")
		s.gatedServer("a")
		s.reaches(webSlices, endpointState, "true false false")
		s.answeredBy(address, "a")
	}},
	Case{Name: "finished pods and pods without an address are not listed", Covers: "EP-1 EP-2", Run: func(s *Space) {
		s.puppet("pending", "web")
		s.Pod("web", `{restartPolicy: Never, containers: [{name: app}]}`, "true")
		s.Await("web", "final", isFinal)
		s.service("web", "") // only now: Kubernetes may not notice that an unready pod has finished
		s.settlesAt(webSlices,
			"{.items[*].metadata.ownerReferences[*].kind}{.items[*].endpoints[*].addresses}", "Service")
		s.remove("services/web")
		s.reaches(webSlices, itemNames, "")
		s.vanishes("endpoints/web")
	}},
	Case{Name: "a named target port is looked up in each pod, sidecars included", Covers: "EP-2", Run: func(s *Space) {
		s.create("services",
			`{metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: front}]}}`)
		s.Pod("web",
			`{initContainers: [{name: side, restartPolicy: Always, ports: [{name: front, containerPort: 8080}]}], containers: [{name: app}]}`, "mkdir /tmp/www; hostname >/tmp/www/index.html; httpd -p 8080 -h /tmp/www; "+polite, polite)
		s.AwaitReady("web")
		s.reaches(webSlices, "{.items[*].ports[*].port}", "8080")
		s.answeredBy(s.get("services/web").pick("{.spec.clusterIP}:80"), "web")
	}},
	Case{Name: "new connections go to the ready pods", Covers: "EP-4", Run: func(s *Space) {
		address := s.service("web", "")
		for _, pod := range []string{"a", "b"} {
			s.gatedServer(pod)
			s.setGate(pod, true)
		}
		s.answeredBy(address, "a", "b")
		s.setGate("a", false)
		s.answeredBy(address, "b")
	}},
	Case{Name: "an unready pod keeps its open connection and gets no new one", Covers: "EP-4 web", Run: func(s *Space) {
		address := s.service("web", "")
		s.refuses(address)
		s.gatedServer("a")
		s.setGate("a", true)
		s.answeredBy(address, "a")
		opened, err := s.dialWeb(address)
		s.Must(err)
		defer opened.Close()
		s.setGate("a", false)
		s.refuses(address)
		if pod, err := opened.ask(); pod != "a" {
			s.Mistimed("the open connection gave %q, %v", pod, err) // the server waits a minute at most
		}
	}},
	Case{Name: "a terminating pod serves only while no other is ready", Covers: "EP-4 web", Run: func(s *Space) {
		address := s.service("web", "")
		s.gatedServer("old")
		s.gatedServer("new")
		s.setGate("old", true)
		s.answeredBy(address, "old")
		s.Delete("old")
		s.reaches("endpoints/web", legacyLists, "ready: unready:new")
		linger()
		linger()
		s.answeredBy(address, "old")
		s.setGate("new", true)
		s.answeredBy(address, "new")
	}},
	Case{Name: "session affinity keeps a client with one pod", Covers: "EP-4", Run: func(s *Space) {
		address := s.service("web", "")
		s.workload("Deployment", "web", "replicas: 2", serverSpec("", readyOnPort))
		s.answeredBy(address, s.activePods("app=web", 2)...)
		s.merge("services/web", `{spec: {sessionAffinity: ClientIP}}`).
			has("{.spec.sessionAffinityConfig.clientIP.timeoutSeconds}", "10800")
		s.Until("thirty answers from one pod", func() error {
			heard := map[string]int{}
			for range 30 {
				pod, err := s.askAfresh(address)
				heard[pod]++
				if err != nil || len(heard) > 1 {
					return fmt.Errorf("got %v (%w)", heard, err)
				}
			}
			return nil
		})
	}},
	Case{Name: "a Service without a selector follows the Endpoints written for it", Covers: "EP-3 EP-4",
		Run: func(s *Space) {
			address := s.create("services",
				`{metadata: {name: outside}, spec: {ports: [{port: 80}]}}`).pick("{.spec.clusterIP}:80")
			ip := s.gatedServer("a")
			s.create("endpoints",
				`{metadata: {name: outside}, subsets: [{addresses: [{ip: `+ip+`}], ports: [{port: 8080}]}]}`)
			s.reaches("endpointslices", "{.items[*].endpoints[*].addresses[*]}", ip)
			s.answeredBy(address, "a")
		}},
	Case{Name: "a node port is served at the node's address", Covers: "EP-4", Run: func(s *Space) {
		s.service("web", "type: NodePort")
		s.gatedServer("a")
		s.setGate("a", true)
		s.answeredBy(s.Latest("a").Status.HostIP+s.get("services/web").pick(":{.spec.ports[0].nodePort}"), "a")
	}},
	Case{Name: "allocated addresses and ports last through an update", Covers: "API-6", Run: func(s *Space) {
		const (
			written   = `{metadata: {name: dns}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerClass: example.com/none, ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]}}`
			allocated = "{.spec.clusterIP} {.spec.ports[*].nodePort} {.spec.healthCheckNodePort}"
		)
		created := s.create("services", written)
		s.Match("the allocations", created.pick(allocated), `^10\.96\.\S+ 3\d{4} 3\d{4} 3\d{4}$`)
		created.has("{.spec.ports[1].nodePort}", created.pick("{.spec.ports[0].nodePort}"))
		s.call("PUT services/dns", written).is(http.StatusOK).has(allocated, created.pick(allocated))
		s.call("PATCH services/dns", `{spec: {healthCheckNodePort: 30001}}`).is(http.StatusUnprocessableEntity,
			"spec.healthCheckNodePort: Forbidden: field is immutable")
		s.merge("services/dns", `{spec: {externalTrafficPolicy: Cluster}}`).has("{.spec.healthCheckNodePort}", "")
		s.merge("services/dns", `{spec: {type: ClusterIP}}`).has(allocated, created.pick("{.spec.clusterIP}  "))
	}},
)
