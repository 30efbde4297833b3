package explain_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// run returns both outputs of a command, and its exit code.
func (s site) run(stdin string, args ...string) (string, int) {
	s.Helper()
	command := shared.Get(s).Command(args...)
	command.Stdin = strings.NewReader(stdin)
	out, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		s.check(err)
	}
	return string(out), command.ProcessState.ExitCode()
}

const (
	password = "correct-horse-battery"
	markup   = `<img src=x onerror="window.injected=1">`
)

// applyLeaky makes a pod p that crashes after it has printed its Secret, a terminal escape and markup.
func (s site) applyLeaky() {
	s.apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {PASSWORD: "+password+"}}",
		pod(`echo "password is $PASSWORD"; printf '\033[2J\n'; echo '`+markup+`'; sleep 2; exit 3`,
			`envFrom: [{secretRef: {name: login}}, {secretRef: {name: absent, optional: true}}], readinessProbe: {exec: {command: [sh, -c, 'echo $PASSWORD; false']}, periodSeconds: 1}`, ""))
	s.expect("pod/p", "crash", "password is [secret]")
}

func TestWhyCommand(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	s.applyLeaky()
	s.apply(workload("Deployment", "web", "", spec(idle, "", "")))
	s.expect("deploy/web", "", "1 of 1 ready")
	for _, tt := range []struct {
		args, says string
		code       int
	}{
		{"pod/p", `| \x1b[2J`, 1},
		{"", "1 of 2 objects in trouble", 1},
		{"-n default", "nothing is wrong", 0},
		{"-o json", `"problems": [`, 1},
		{"pods p -o json", `"id": "crash"`, 1},
		{"deployment.apps/web --kubeconfig " + shared.Get(t).Kubeconfig, "Nothing is wrong", 0},
		{"pod/web", "did you mean deployment/web", 2},
		{"web", "write KIND/NAME", 2},
		{"secret/login", `cannot explain a "secret"`, 2},
		{"pod/p --context absent", "get-contexts", 2},
		{"pod/p --data-dir " + t.TempDir(), "evenkeel up", 2},
	} {
		testenv.Eventually(t, "why "+tt.args, func() error { // a log is empty for a moment at each restart
			out, code := s.run("", append([]string{"why", "-n", s.namespace}, strings.Fields(tt.args)...)...)
			if strings.Contains(out, password) || strings.Contains(out, "\x1b") {
				t.Fatalf("why %s printed %q", tt.args, out)
			}
			if code != tt.code || !strings.Contains(out, tt.says) {
				return fmt.Errorf("want exit %d and %q, got exit %d and\n%s", tt.code, tt.says, code, out)
			}
			return nil
		})
	}
}

// asReader connects as an account that has one rule, in this namespace alone.
func (s site) asReader(rule string) *why.Cluster {
	const rbac = "{apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: r}, "
	s.apply(rbac+"kind: Role, rules: ["+rule+"]}",
		rbac+"kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}, "+
			"subjects: [{kind: ServiceAccount, name: default, namespace: "+s.namespace+"}]}")
	token, err := s.client.CoreV1().ServiceAccounts(s.namespace).CreateToken(s.Context(),
		"default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.check(err)
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = token.Status.Token
	cluster, err := why.Connect(config)
	s.check(err)
	return cluster
}

func TestLogsAreWithheldFromWhoCannotReadTheSecrets(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	s.applyLeaky()
	s.cluster = s.asReader("{apiGroups: [''], resources: [pods, pods/log], verbs: [get, list]}")
	answer, err := json.Marshal(s.expect("pod/p", "crash", "is withheld", "may not list Events"))
	if err != nil || strings.Contains(string(answer), password) {
		t.Errorf("got %s, %v", answer, err)
	}
}

func TestWhyRemembersWithoutEvents(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	s.apply(pod(deaf,
		"livenessProbe: {exec: {command: [sh, -c, 'echo lock is stale; false']}, periodSeconds: 1, timeoutSeconds: 5}",
		"restartPolicy: Never, terminationGracePeriodSeconds: 1"))
	s.expect("pod/p", "liveness-kill", "The pod is over")
	s.check(s.client.CoreV1().Events(s.namespace).DeleteCollection(t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.expect("pod/p", "liveness-kill", "lock is stale")
	s.delete("p")
	s.expect("pod/p", "liveness-kill", ": gone")
}

func TestApplyWarnsOfLintErrors(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	for _, tt := range []struct{ document, warning string }{
		{workload("Deployment", "web", "replicas: 2", spec(idle, "", "")), ""},
		{budget("web", "web", "minAvailable: 2"), "Warning: budget-blocks-eviction"},
		{service("web", "web", "http"), "Warning: service-port-unmatched"},
		{pod(idle, "livenessProbe: {httpGet: {port: wbe}}", ""), "Warning: unknown-port-name"},
		{service("other", "web", "80"), ""},
	} {
		out, code := s.run(tt.document, "kubectl", "apply", "-n", s.namespace, "-f", "-")
		unwanted := tt.warning == "" && strings.Contains(out, "Warning")
		if code != 0 || !strings.Contains(out, tt.warning) || unwanted {
			t.Errorf("want %q, got exit %d and %s", tt.warning, code, out)
		}
	}
	if out, code := s.run("", "lint", "--cluster", "-n", s.namespace); code != 1 || !strings.Contains(out, "3 errors") {
		t.Errorf("lint of the cluster: exit %d and\n%s", code, out)
	}
}

func TestMetricsAndHealth(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	s.apply(pod(idle, "livenessProbe: {tcpSocket: {port: 1}, periodSeconds: 1, failureThreshold: 1}",
		"terminationGracePeriodSeconds: 1"),
		workload("Deployment", "web", "", versioned), service("web", "web", "8080"), service("shut", "web", "8081"),
		workload("Deployment", "client",
			"", spec("for name in web shut; do busybox wget -q -O- http://$name/; done; sleep 1; exit 1", "", "")))
	in := `namespace="` + s.namespace + `"`
	wanted := []string{
		`prober_probe_total\{container="app",` + in + `,pod="web-.*",pod_uid=".*",probe_type="Readiness",result="successful"\}`,
		`prober_probe_total\{container="app",` + in + `,pod="p",.*probe_type="Liveness",result="failed"\}`,
		`prober_probe_duration_seconds_count\{container="app",` + in + `,pod="web-.*"\}`,
		`evenkeel_container_restarts_total\{cause="liveness",` + in + `\}`,
		`evenkeel_container_restarts_total\{cause="error",` + in + `\}`,
		`evenkeel_rollout_duration_seconds_count\{result="completed"\}`,
		`evenkeel_proxy_connections_total\{` + in + `,service="web"\}`,
		`evenkeel_proxy_failures_total\{` + in + `,service="shut"\}`,
	}
	testenv.Eventually(t, "every series to count something", func() error {
		metrics, err := s.client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		for _, series := range wanted {
			if err == nil && !regexp.MustCompile(`(?m)^`+series+` [1-9]`).Match(metrics) {
				err = fmt.Errorf("no %s", series)
			}
		}
		return err
	})

	for _, path := range []string{"/healthz", "/livez", "/readyz"} {
		if body, err := s.client.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(t.Context()); err != nil ||
			string(body) != "ok" {
			t.Errorf("%s: %v, %.100s", path, err, body)
		}
	}
}
