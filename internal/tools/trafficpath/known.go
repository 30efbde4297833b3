package trafficpath

import (
	"net/http"
	"slices"
	"time"
)

// The names of the paths.
const (
	KubeProxy    = "kube-proxy"
	IngressNginx = "ingress-nginx"
	Traefik      = "traefik"
	HAProxy      = "haproxy"
	Envoy        = "envoy"
	Istio        = "istio"
	Linkerd      = "linkerd"
	ALB          = "alb"
	NLB          = "nlb"
	GKE          = "gke"
	AGIC         = "agic"

	// All stands for every path.
	All = "all"
)

// unmeasuredLag is for proxies that are pushed each change, and for which nobody has published a figure.
// It is the sleep that users find enough for kube-proxy, which watches the same objects.
const unmeasuredLag = 3 * time.Second

// Names lists the paths.
func Names() (names []string) {
	for _, p := range known() {
		names = append(names, p.Name)
	}
	return names
}

// Named returns a path as it is with its maker's defaults.
func Named(name string) (Path, bool) {
	for _, p := range known() {
		if p.Name == name {
			return p, true
		}
	}
	return Path{}, false
}

func known() []Path {
	return []Path{
		kubeProxy(), ingressNginx(), traefik(), haproxy(), envoy(), istio(), linkerd(), alb(), nlb(), gke(), agic(),
	}
}

func safeMethods() []string {
	return []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}
}

func idempotentMethods() []string { return append(safeMethods(), http.MethodPut, http.MethodDelete) }

func allMethods() []string {
	return slices.Concat(idempotentMethods(), []string{http.MethodPost, http.MethodPatch})
}

func gatewayErrors() []int {
	return []int{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
}

func kubeProxy() Path {
	return Path{
		Name: KubeProxy, Checked: true,
		DropLag:   2 * time.Second, // it syncs at most once a second, after the EndpointSlice has changed
		FallsBack: true,
	}
}

func ingressNginx() Path {
	const lag = 4300 * time.Millisecond // a sync each 3.3 s at most, which each worker reads once a second
	return Path{
		Name: IngressNginx, Checked: true,
		DropLag: lag, AddLag: lag,
		PerRequest: true, PoolIdle: time.Minute,
		Retry: Retry{ // "error timeout", with 3 tries in all
			Times: 2, Refused: true, Silent: true, Broken: idempotentMethods(), TimedOut: idempotentMethods(),
			ReusedIsFree: true,
		},
		ConnectTimeout: 5 * time.Second, AnswerTimeout: time.Minute,
		Statuses: Statuses{NoPod: 503, Refused: 502, Silent: 504, Broken: 502, TimedOut: 504},
	}
}

func traefik() Path {
	const lag = 2 * time.Second // providersThrottleDuration
	return Path{
		Name: Traefik, Checked: true,
		DropLag: lag, AddLag: lag,
		PerRequest: true, PoolIdle: 90 * time.Second,
		// It has no retries of its own. This one is that of Go's HTTP client.
		Retry: Retry{
			Times: 1, SamePod: true, BrokenReused: safeMethods(), ReusedIsFree: true, OnlyWithoutBody: true,
		},
		ConnectTimeout: 30 * time.Second,
		Statuses:       Statuses{NoPod: 503, Refused: 502, Silent: 504, Broken: 502, TimedOut: 504},
	}
}

// haproxy takes the worse of its two controllers: the lag of jcmoraisjr's, and the retries of haproxytech's.
func haproxy() Path {
	const lag = 2200 * time.Millisecond // a wait of 0.2 s, and an update each 2 s at most
	return Path{
		Name: HAProxy, Checked: true,
		DropLag: lag, AddLag: lag,
		PerRequest:     true,
		PoolIdle:       10 * time.Second, // it purges each 5 s, so a lone idle connection can last for two rounds
		Retry:          Retry{Times: 3, SamePod: true, Pause: time.Second, Refused: true, Silent: true},
		SafeReuse:      true,
		ConnectTimeout: 5 * time.Second, AnswerTimeout: 50 * time.Second,
		HealthCheck: HealthCheck{
			Interval: 2 * time.Second, Timeout: 2 * time.Second, Failures: 3, Passes: 2, Probation: true,
		},
		Statuses: Statuses{NoPod: 503, Refused: 503, Silent: 503, Broken: 502, TimedOut: 504},
	}
}

func envoy() Path {
	return Path{
		Name:    Envoy,
		DropLag: unmeasuredLag, AddLag: unmeasuredLag,
		PerRequest: true, PoolIdle: time.Hour,
		ConnectTimeout: 10 * time.Second, AnswerTimeout: 15 * time.Second,
		Statuses: Statuses{NoPod: 503, Refused: 503, Silent: 503, Broken: 503, TimedOut: 504},
	}
}

func istio() Path {
	return Path{
		Name:    Istio,
		DropLag: unmeasuredLag, AddLag: unmeasuredLag,
		PerRequest: true, PoolIdle: time.Hour,
		// Failed connects are repeated. But a live sidecar answers 503 for a closed port, and that is not.
		Retry:          Retry{Times: 2, Silent: true, Unsent: true},
		ConnectTimeout: 10 * time.Second,
		Statuses:       Statuses{NoPod: 503, Refused: 503, Silent: 503, Broken: 503, TimedOut: 504},
		Sidecar: Sidecar{
			Mesh: Istio, Serves: 5 * time.Second, Lives: 5 * time.Second, // terminationDrainDuration
			Remedy: `annotate the pod template with sidecar.istio.io/nativeSidecar: "true"`,

			NativeAnnotation: "sidecar.istio.io/nativeSidecar",
		},
	}
}

// linkerdDrain is how long Linkerd's proxy carries open requests after it has stopped taking new ones.
const linkerdDrain = 2 * time.Minute

func linkerd() Path {
	return Path{
		Name:    Linkerd,
		DropLag: unmeasuredLag, AddLag: unmeasuredLag,
		PerRequest: true, PoolIdle: 3 * time.Second,
		ConnectTimeout: time.Second,
		Statuses:       Statuses{NoPod: 504, Refused: 502, Silent: 504, Broken: 502, TimedOut: 504},
		Sidecar: Sidecar{
			Mesh: Linkerd, Lives: linkerdDrain,
			Remedy: `annotate the pod template with config.beta.linkerd.io/proxy-enable-native-sidecar: "true"`,

			NativeAnnotation: "config.beta.linkerd.io/proxy-enable-native-sidecar",
		},
	}
}

const awsGateLabel = "elbv2.k8s.aws/pod-readiness-gate-inject"

func awsGate() Gate {
	return Gate{
		Condition: "target-health.elbv2.k8s.aws",
		Enable:    "label the Namespace with " + awsGateLabel + ": enabled",

		NamespaceLabel: awsGateLabel,
	}
}

// alb has IP targets.
func alb() Path {
	const lag = 20 * time.Second // users found a sleep of 15 s too short, and one of 25 s enough
	const interval = 15 * time.Second
	return Path{
		Name:    ALB,
		DropLag: lag,
		AddLag:  lag + interval, // registration goes the same way, and one health check follows
		Gate:    awsGate(),

		PerRequest: true, PoolIdle: time.Minute,
		ConnectTimeout: 10 * time.Second, AnswerTimeout: time.Minute,
		HealthCheck: HealthCheck{
			Path: "/", Interval: interval, Timeout: 5 * time.Second, Failures: 2, Passes: 2, FailsOpen: true,
			Accepts: "200", Setting: "the annotations " + albPrefix + "healthcheck-path and success-codes",
		},
		Statuses: Statuses{NoPod: 503, Refused: 502, Silent: 504, Broken: 502, TimedOut: 504},
	}
}

// nlb has IP targets.
func nlb() Path {
	return Path{
		Name:    NLB,
		DropLag: 2 * time.Minute, // as several users timed it
		AddLag:  3 * time.Minute, // as users timed its readiness gate
		Gate:    awsGate(),
		HealthCheck: HealthCheck{
			Interval: 10 * time.Second, Timeout: 10 * time.Second, Failures: 3, Passes: 3, FailsOpen: true,
			Setting: "the Service's annotation " + nlbPrefix + "healthcheck-path",
		},
	}
}

// gke balances to network endpoint groups.
func gke() Path {
	repeated := idempotentMethods()
	return Path{
		Name:    GKE,
		DropLag: time.Minute,      // what Google says to plan for
		AddLag:  25 * time.Second, // the 10 s that users see a change take, and one health check
		Gate: Gate{
			Condition: "cloud.google.com/load-balancer-neg-ready", On: true,
			Enable: `annotate the Service with cloud.google.com/neg: '{"ingress": true}'`,
		},
		PerRequest: true, PoolIdle: 10 * time.Minute,
		Retry: Retry{
			Times: 1, Refused: true, Silent: true, Broken: repeated, Answered: slices.Clone(repeated),
			Statuses: gatewayErrors(), OnlyWithoutBody: true, Never: []string{http.MethodPost},
		},
		AnswerTimeout: 30 * time.Second,
		HealthCheck: HealthCheck{
			Path: "/", Interval: 15 * time.Second, Timeout: 15 * time.Second, Failures: 2, Passes: 1,
			Accepts: "200",
			Setting: "requestPath in a BackendConfig's healthCheck or, for a Gateway, in a HealthCheckPolicy",
		},
		Statuses: Statuses{NoPod: 503, Refused: 503, Silent: 503, Broken: 502, TimedOut: 504},
	}
}

// agic is given no retries, since it is not documented which methods it repeats after a timeout.
func agic() Path {
	const lag = 40 * time.Second // users report 10 to 40 s
	return Path{
		Name:    AGIC,
		DropLag: lag, AddLag: lag,
		PerRequest: true, PoolIdle: time.Minute, PoolIdleGuessed: true,
		AnswerTimeout: 30 * time.Second,
		HealthCheck: HealthCheck{
			Path: "/", Interval: 30 * time.Second, Timeout: 30 * time.Second, Failures: 3, Passes: 1,
			Setting: "the annotations " + agicPrefix + "health-probe-path and health-probe-status-codes",
		},
		Statuses: Statuses{NoPod: 502, Refused: 502, Silent: 504, Broken: 502, TimedOut: 504},
	}
}
