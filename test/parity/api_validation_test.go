//go:build linux

package parity

import (
	"fmt"
	"net/http"
)

// tryPod is a dry run of a pod with more fields in its spec and in its container.
func (s *Space) tryPod(podFields, containerFields string) reply {
	s.Helper()
	return s.call("POST pods?dryRun=All",
		fmt.Sprintf(`{metadata: {name: p}, spec: {containers: [{name: app, image: "app:1", %s}], %s}}`,
			containerFields, podFields))
}

func (s *Space) tryDeployment(fields string) reply {
	s.Helper()
	return s.call("POST deployments?dryRun=All",
		`{metadata: {name: d}, spec: {selector: {matchLabels: {app: d}}, template: {metadata: {labels: {app: d}}, `+puppetSpec+`}, `+fields+`}}`)
}

func (r reply) isInvalid(parts ...string) reply {
	r.space.Helper()
	return r.is(http.StatusUnprocessableEntity, parts...)
}

const tcpCheck = "tcpSocket: {port: 80}"

var _ = group("validation",
	Case{Name: "all faults come in one answer", Covers: "VALID-1", Run: func(s *Space) {
		const one = `spec.containers[0].livenessProbe.successThreshold: Invalid value: 2: must be 1`
		faulty := "livenessProbe: {" + tcpCheck + ", successThreshold: 2}"
		s.tryPod("", faulty).isInvalid().has("{.message}", `Pod "p" is invalid: `+one)
		s.tryPod("hostname: A", faulty).isInvalid(`Pod "p" is invalid: [`, one, "spec.hostname: Invalid value")
		s.call("POST jobs",
			`{metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app, `+faulty+`}]}}}}`).isInvalid("spec.template." + one)
	}},
	Case{Name: "a probe or hook has one handler and no negative number", Covers: "VALID-2", Run: func(s *Space) {
		s.tryPod("", "readinessProbe: {periodSeconds: 1}").isInvalid("must specify a handler type")
		s.tryPod("", "lifecycle: {preStop: {}}").isInvalid("must specify a handler type")
		s.tryPod("", "readinessProbe: {"+tcpCheck+", exec: {command: [x]}}").
			isInvalid("may not specify more than 1 handler type")
		s.tryPod("", "readinessProbe: {"+tcpCheck+", periodSeconds: -1}").
			isInvalid("must be greater than or equal to 0")
		s.tryPod("", "startupProbe: {"+tcpCheck+", successThreshold: 2}").isInvalid("must be 1")
	}},
	Case{Name: "a probe's own grace, timeout and port name", Covers: "VALID-3", Run: func(s *Space) {
		s.tryPod("", "livenessProbe: {"+tcpCheck+", terminationGracePeriodSeconds: 0}").
			isInvalid("must be greater than 0")
		s.tryPod("", "readinessProbe: {"+tcpCheck+", terminationGracePeriodSeconds: 5}").
			isInvalid("must not be set for readinessProbes")
		s.tryPod("", "livenessProbe: {tcpSocket: {port: undeclared}, periodSeconds: 1, timeoutSeconds: 9}").
			is(http.StatusCreated)
	}},
	Case{Name: "ports and schemes", Covers: "VALID-4", Run: func(s *Space) {
		s.tryPod("", `livenessProbe: {tcpSocket: {port: "8080"}}`).isInvalid("must contain at least one letter (a-z)")
		s.tryPod("", `livenessProbe: {tcpSocket: {port: 65536}}`).isInvalid("must be between 1 and 65535, inclusive")
		s.tryPod("", `livenessProbe: {grpc: {port: named}}`).is(http.StatusBadRequest)
		s.tryPod("", `livenessProbe: {httpGet: {port: 80, scheme: https}}`).
			isInvalid(`Unsupported value: "https": supported values: "HTTP", "HTTPS"`)
	}},
	Case{Name: "init containers have no probes, and a sleep fits the grace", Covers: "VALID-5 prestop-and-grace",
		Run: func(s *Space) {
			s.tryPod("initContainers: [{name: init, image: app, startupProbe: {"+tcpCheck+"}}]",
				"").isInvalid("may not be set for init containers without restartPolicy=Always")
			s.tryPod("", preStopSleep(0)).is(http.StatusCreated)
			s.tryPod("", preStopSleep(30)).is(http.StatusCreated)
			s.tryPod("", preStopSleep(31)).
				isInvalid("spec.containers[0].lifecycle.preStop.sleep: Invalid value: 31: " +
					"must be non-negative and less than terminationGracePeriodSeconds (30)")
		}},
	Case{Name: "a pod's defaults", Covers: "VALID-6", Run: func(s *Space) {
		const limited = "resources: {limits: {cpu: 1}}"
		s.tryPod("", limited).
			has("{.spec.restartPolicy} {.spec.terminationGracePeriodSeconds} {..terminationMessagePath} "+
				"{.spec.containers[0].resources.requests.cpu}", "Always 30 /dev/termination-log 1")
		s.tryPod("terminationGracePeriodSeconds: -5", "").has("{.spec.terminationGracePeriodSeconds}", "1")
		s.tryPod("", "restartPolicy: Never, lifecycle: {stopSignal: SIGINT}").is(http.StatusCreated).
			has("{.spec.containers[0].restartPolicy}{..stopSignal}", "")
		s.create("podtemplates",
			`{metadata: {name: t}, template: {spec: {containers: [{name: app, image: app, `+limited+`}]}}}`).
			has("{..resources}", `{"limits":{"cpu":"1"}}`)
	}},
	Case{Name: "a pod's image may change and its probes may not", Covers: "VALID-7", Run: func(s *Space) {
		s.puppet("p", "p")
		change := func(fields string) reply {
			return s.patchAs("application/strategic-merge-patch+json",
				"pods/p", `{spec: {containers: [{name: app, `+fields+`}]}}`)
		}
		change("image: other").is(http.StatusOK)
		change("livenessProbe: {" + tcpCheck + "}").isInvalid("pod updates may not change fields other than")
		s.patchAs("application/json-patch+json", "pods/p",
			`[{op: add, path: /spec/tolerations/-, value: {key: a, operator: Exists}}]`).is(http.StatusOK)
		s.call("PATCH pods/p", `{spec: {tolerations: []}}`).
			isInvalid("existing toleration can not be modified except its tolerationSeconds")
	}},
	Case{Name: "a gated pod's choice of nodes may only narrow", Covers: "VALID-7", Run: func(s *Space) {
		s.create("pods",
			`{metadata: {name: p}, spec: {schedulingGates: [{name: hold}], containers: [{name: app, image: app}]}}`)
		require := func(terms string) reply {
			return s.call("PATCH pods/p",
				`{spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [`+terms+`]}}}}}`)
		}
		const a, b = "{key: a, operator: Exists}", "{key: b, operator: Exists}"
		require("{matchExpressions: [" + a + "]}").is(http.StatusOK)
		require("{matchExpressions: ["+b+"]}").isInvalid("nodeSelectorTerms[0]", "only additions are allowed")
		require("{matchExpressions: [" + a + "]}, {matchExpressions: [" + b + "]}").
			isInvalid("no additions/deletions to non-empty NodeSelectorTerms")
		require("{matchExpressions: [" + a + ", " + b + "]}").is(http.StatusOK)
		s.call("PATCH pods/p", `{spec: {nodeSelector: {disk: fast}}}`).is(http.StatusOK)
		s.call("PATCH pods/p", `{spec: {nodeSelector: {disk: slow}}}`).isInvalid("only additions to spec.nodeSelector")
		s.call("PATCH pods/p",
			`{spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}}}`).isInvalid("pod updates may not change")
	}},
	Case{Name: "a Deployment's strategy", Covers: "VALID-8", Run: func(s *Space) {
		s.tryDeployment("strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}").
			isInvalid("may not be 0 when `maxSurge` is 0")
		s.tryDeployment("strategy: {rollingUpdate: {maxUnavailable: 101%}}").isInvalid("must not be greater than 100%")
		s.tryDeployment("strategy: {rollingUpdate: {maxSurge: 200%}}").is(http.StatusCreated)
		s.tryDeployment("strategy: {type: Recreate, rollingUpdate: {}}").
			isInvalid("may not be specified when strategy `type` is 'Recreate'")
		s.tryDeployment("minReadySeconds: 600").isInvalid("must be greater than minReadySeconds")
	}},
	Case{Name: "selectors, restart policies and budgets", Covers: "VALID-9", Run: func(s *Space) {
		s.workload("Deployment", "web", "replicas: 0", puppetSpec)
		s.call("PATCH "+webDeployment, `{spec: {selector: {matchLabels: {version: v1}}}}`).isInvalid("spec.selector",
			"field is immutable")
		s.call("PATCH "+webDeployment, `{spec: {selector: {matchLabels: null}}}`).
			isInvalid("empty selector is invalid for deployment")
		s.call("PATCH "+webDeployment, `{spec: {template: {metadata: {labels: {app: other}}}}}`).
			isInvalid("`selector` does not match template `labels`")
		s.call("PATCH "+webDeployment, `{spec: {template: {spec: {restartPolicy: Never}}}}`).
			isInvalid(`Unsupported value: "Never": supported values: "Always"`)
		s.call("POST jobs", `{metadata: {name: j}, spec: {template: {`+puppetSpec+`}}}`).
			isInvalid(`valid values: "OnFailure", "Never"`)
		s.call("POST poddisruptionbudgets", `{metadata: {name: b}, spec: {minAvailable: 1, maxUnavailable: 1}}`).
			isInvalid("minAvailable and maxUnavailable cannot be both set")
	}},
)
