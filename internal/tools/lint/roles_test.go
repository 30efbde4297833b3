package lint

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

func inPod(fields string) edit {
	return edit{"      containers:", "      " + fields + "\n      containers:"}
}

func beside(container string) edit {
	return edit{preStop + "}\n", preStop + "}\n      - " + container + "\n"}
}

func claimed(spec string) edit {
	return inPod("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]").and(plus(
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {" + spec +
			", resources: {requests: {storage: 1Gi}}}}")...)
}

func apart(more string) edit {
	return inPod("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " +
		"kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}" + more + "}]}}")
}

func jobWith(work, helper string) edit {
	return plus("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: " +
		"Never, containers: [{name: work, image: 'a:1', args: [" + work + "]}, {name: helper, " + helper + "}]}}}}")
}

func guardedBy(annotation string) edit {
	return plus("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: other, annotations: {" +
		annotation + "}}, spec: {defaultBackend: {service: {name: other, port: {number: 80}}}}}\n---\n" +
		"{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {ports: [{port: 80}]}}")
}

func coreDNS(setting string) edit {
	return inPod("volumes: [{name: c, configMap: {name: dns}}]").and("lifecycle: {preStop: "+preStop+"}", "").
		and(plus("{apiVersion: v1, kind: ConfigMap, metadata: {name: dns}, data: {Corefile: " + setting + "}}")...)
}

func waiving(ids string) edit {
	return edit{"{labels:", "{annotations: {evenkeel/lint-ignore: '" + ids + "'}, labels:"}
}

var (
	alone    = edit{"replicas: 3", "replicas: 1", sound[strings.LastIndex(sound, "---"):], ""}
	postgres = edit{"app:1.2", "postgres:17"}
)

const (
	once, many = "accessModes: [ReadWriteOnce]", "accessModes: [ReadWriteMany]"
	sqlProxy   = "image: 'cloud-sql-proxy:2'"
)

var shapeCases = []ruleCase{
	{
		cause.SignalNotForwarded, cause.Warning, "npm gets", withApp("command: [npm, start]"),
		withApp("command: [dumb-init, npm, start]"),
	},
	{
		cause.SignalNotForwarded, cause.Warning, "yarn gets", withApp("command: [sh, -c, 'migrate; exec yarn serve']"),
		withApp("command: [sh, -c, 'yarn migrate; exec node app.js']"),
	},
	{
		cause.ShellAsPID1, cause.Info, "sh as", withApp("command: [sh, -c, 'while true; do date; sleep 1; done']"),
		withApp("command: [sh, -c, 'trap exit TERM; while true; do sleep 1; done']"),
	},
	{
		cause.SiblingExitedFirst, cause.Warning, "sql gets the stop signal at once",
		beside("{name: sql, " + sqlProxy + "}"),
		inPod("initContainers: [{name: sql, restartPolicy: Always, " + sqlProxy + "}]"),
	},
	{
		cause.SiblingExitedFirst, cause.Info, "logs gets", beside("{name: logs, image: 'shipper:1'}"),
		beside("{name: logs, image: 'shipper:1', lifecycle: {preStop: {sleep: {seconds: 9}}}}"),
	},
	{
		cause.JobHeldOpen, cause.Warning, "helper seems to run", jobWith("", sqlProxy),
		jobWith("'report; curl localhost:9091/quitquitquit'", sqlProxy),
	},
	{
		cause.JobHeldOpen, cause.Warning, "after work has finished",
		jobWith("", `image: 'a:1', command: [sh, -c, 'trap "exit 0" TERM; while :; do sleep 1; done']`),
		jobWith("", `image: 'a:1', command: [sh, -c, 'while :; do [ -f /done ] && break; sleep 1; done']`),
	},
	{cause.VolumeBlocksRollout, cause.Warning, "up to 3 pods share", claimed(once), claimed(many)},
	{
		cause.VolumeBlocksRollout, cause.Warning, "ReadWriteOncePod",
		claimed("storageClassName: local-path, accessModes: [ReadWriteOncePod]"),
		claimed("storageClassName: local-path, " + once),
	},
	{
		cause.NoRoomToSurge, cause.Warning, "needs 4 nodes", apart(""),
		apart("").and(inSpec("strategy: {rollingUpdate: {maxUnavailable: 1}}")...),
	},
	{cause.NoRoomToSurge, cause.Warning, "with 3 it never", apart(""), apart(", matchLabelKeys: [pod-template-hash]")},
	{
		cause.AccessRuleNotEnforced, cause.Warning, "answers 503", guardedBy("konghq.com/plugins: key-auth"),
		guardedBy("nginx.ingress.kubernetes.io/whitelist-source-range: 10.0.0.0/8"),
	},
	{
		cause.AccessRuleNotEnforced, cause.Warning, "until that is corrected",
		guardedBy("nginx.ingress.kubernetes.io/whitelist-source-range: office"), guardedBy("team: shop"),
	},
	{
		cause.UnknownKind, cause.Error, "no kind Webapp in apps/v1",
		plus("{apiVersion: apps/v1, kind: Webapp, metadata: {name: a}}"),
		plus("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: a}}\n---\n" +
			"{apiVersion: apps.example.com/v1, kind: Webapp, metadata: {name: a}}"),
	},
	{
		cause.ProbeWrongProtocol, cause.Info, "if port 8080 needs TLS",
		live("grpc: {port: 8080}").and(withApp("args: [--tls-cert=a.pem]")...), live("grpc: {port: 8080}"),
	},
	{
		cause.LivenessCascade, cause.Warning, "/actuator/health",
		live("httpGet: {path: /actuator/health, port: http}").and(withApp("env: [{name: DB_HOST, value: db}]")...),
		live("httpGet: {path: /actuator/health/liveness, port: http}"),
	},
	{
		cause.StoppedWhileRouted, cause.Warning, "0 s after", coreDNS("health"), coreDNS("lameduck 5s"),
	},
	{
		cause.ProbeWrongAddress, cause.Warning, "uvicorn listens on 127.0.0.1",
		withApp("command: [uvicorn, 'a:app', --host, 127.0.0.1]"), withApp("command: [serve, --host, 127.0.0.1]"),
	},
	{
		cause.ShellAsPID1, cause.Warning, "sh as", withApp("command: [sh, -c, 'exec serve | tee log']"),
		withApp("command: [sh, -c, 'env | sort; exec serve']"),
	},
	{
		cause.UnknownWaiver, cause.Warning, "does not read the annotation",
		waiving("no-budget").and("evenkeel/", "evenkeel.io/"), waiving("no-budget"),
	},
	{cause.UnknownWaiver, cause.Warning, `no rule "no-budgte"`, waiving("no-budgte"), waiving("no-budget")},
}

func TestAdviceSuitsTheWorkload(t *testing.T) {
	noHook := edit{"lifecycle: {preStop: " + preStop + "}", ""}
	for name, tt := range map[string]struct {
		files    edit
		warnings string
		advises  string
	}{
		"stateless":           {alone.and(noHook...), "no-prestop-delay single-replica", "run 2 replicas"},
		"store":               {alone.and(noHook...).and(postgres...), "", "PostgreSQL's own replication"},
		"singleton":           {recreated.and(alone...).and(claimed(once)...), "", "meant to run alone"},
		"rolling, on a claim": {alone.and(claimed(once)...), "volume-blocks-rollout", "Recreate"},
		"own state":           {alone.and("app:1.2", "grafana/grafana:12"), "", "meant to run alone"},
		"store behind a helper": {
			alone.and(postgres...).and("      - name: app", "      - {name: sync, image: 'a:1'}\n      - name: app"),
			"", "PostgreSQL's own replication",
		},
		"store, claim elsewhere": {
			alone.and(postgres...).and(inPod("volumes: [{name: d, persistentVolumeClaim: {claimName: d}}]")...),
			"volume-blocks-rollout", "Recreate",
		},
		"stores on one claim": {postgres.and(claimed(once)...), "volume-blocks-rollout", "run one pod"},
		"pipeline":            {withApp("command: [sh, -c, 'serve | tee log']"), "shell-as-pid-1", "the program alone"},
		"gRPC beside TLS": {
			live("grpc: {port: 8080}, periodSeconds: 3").and(startup, "").and(withApp("args: [--tls-cert=a.pem]")...),
			"no-startup-allowance", "a startup probe will fail too",
		},
		"cache, probed by TCP": {
			live("tcpSocket: {port: 8080}, periodSeconds: 5").and(startup, "", "app:1.2", "redis:7"),
			"", "startupProbe",
		},
		"cache, probed by a command": {
			live("exec: {command: [redis-cli, ping]}, periodSeconds: 5").and(startup, "", "app:1.2", "redis:7"),
			"no-startup-allowance", "startupProbe",
		},
		"shared volume": {alone.and(claimed(many)...), "single-replica", "run 2 replicas"},
		"leader":        {alone.and(withApp("args: [--leader-elect]")...), "", "standby"},
		"no leader":     {alone.and(withApp("args: [--leader-elect=false]")...), "single-replica", "run 2"},
		"store, strict budget": {
			postgres.and("replicas: 3", "replicas: 1").and(allowing("minAvailable: 1")...),
			"budget-blocks-eviction", "accept that a drain",
		},
	} {
		var warnings []string
		var advice string
		for _, f := range Files(read(t, tt.files), Options{}).Findings {
			advice += f.Remedy + "\n"
			if f.Severity != cause.Info {
				warnings = append(warnings, f.ID)
			}
		}
		slices.Sort(warnings)
		if strings.Join(warnings, " ") != tt.warnings || !strings.Contains(advice, tt.advises) {
			t.Errorf("%s: got %v, with the advice\n%s", name, warnings, advice)
		}
		if !strings.HasPrefix(tt.advises, "run 2") && strings.Contains(advice, "run 2") {
			t.Errorf("%s is told to run more replicas:\n%s", name, advice)
		}
	}
}

func TestTextGroupsOnlyWhatIsAlike(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: web}, ports: " +
		"[{port: %d}]}}\n---\n"
	more := fmt.Sprintf(service, "a", 81) + fmt.Sprintf(service, "b", 81) + fmt.Sprintf(service, "c", 82)
	report := Files(read(t, plus(more).and("app:1.2", "app")), Options{})
	var page strings.Builder
	if err := report.WriteText(&page); err != nil || len(report.Findings) != 4 {
		t.Fatalf("got %+v, %v", report.Findings, err)
	}
	want := regexp.MustCompile(`(?s)Service/a [^\n]*\n[^\n]*Service/b .*These 2 are alike.*no port 82.*: info `)
	if !want.MatchString(page.String()) || strings.Count(page.String(), "Fix:") != 3 {
		t.Errorf("got\n%s", &page)
	}
}

func TestAnUnreadDocumentIsNotReportedAsMissing(t *testing.T) {
	for _, tt := range []struct{ written, typo, want string }{
		{"kind: Deployment", "kind: Deploymnet", ""},
		{"readinessProbe", "readinesProbe", ""},
		{"policy/v1", "policy/v1beta1", ""},
		{"kind: PodDisruptionBudget", "kind: Secret\nnonsense: 1", "no-budget"},
	} {
		set, err := manifest.Read([]string{"-"}, strings.NewReader(strings.Replace(sound, tt.written, tt.typo, 1)))
		unread, failed := errors.AsType[manifest.Problems](err)
		var ids []string
		for _, f := range Files(set, Options{Unread: unread}).Findings {
			ids = append(ids, f.ID)
		}
		if !failed || strings.Join(ids, " ") != tt.want {
			t.Errorf("%s: got %v and %v, want %q", tt.typo, ids, err, tt.want)
		}
	}
}
