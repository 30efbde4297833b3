package supply

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// read makes a file of each text.
func read(t *testing.T, texts ...string) *manifest.Set {
	t.Helper()
	var paths []string
	for i, text := range texts {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprintf("file%d.yaml", i)))
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	set, err := manifest.Read(paths, nil)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// deployment has three replicas, and more fields for its pod and its container.
func deployment(name, pod, container string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: 3, selector: {matchLabels: {app: %[1]s}},
 template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: app, %[3]s}], %[2]s}}}}
`, name, pod, container)
}

func object(version, kind, name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}\n", version, kind, name, fields)
}

func service(name string) string {
	return object("v1", "Service", name, "spec: {ports: [{port: 5432}]}")
}

func job(name, metadata, container string) string {
	return object("batch/v1", "Job", name+", "+metadata,
		"spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: app, "+container+"}]}}}")
}

func readsKey(secret, name string) string {
	return fmt.Sprintf("env: [{name: A, valueFrom: {secretKeyRef: {name: %s, key: %s}}}]", secret, name)
}

func apart(topologyKey string) string {
	return "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: " + topologyKey + ", labelSelector: {matchLabels: {app: web}}}]}}"
}

func requires(expressions string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchExpressions: [" + expressions + "]}]}}}"
}

func claim(fields string) string {
	return object("v1", "PersistentVolumeClaim", "data",
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, "+fields+"}")
}

const (
	mountsData = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	external   = "external-secrets.io/v1"
	preInstall = "annotations: {helm.sh/hook: pre-install}"
)

func plan(request Request) (*Plan, error) {
	request.IsStore = func(o kube.Object) bool { return o.GetName() == "db" || o.GetName() == "cache" }
	return For(request)
}

func TestWhatIsOnlyANameIsSupplied(t *testing.T) {
	for name, test := range map[string]struct {
		files string
		want  []string
	}{
		"nothing": {deployment("web", "priorityClassName: system-node-critical, serviceAccountName: default", ""), nil},
		"names": {
			deployment("web", "serviceAccountName: a, priorityClassName: b, runtimeClassName: c, "+
				"imagePullSecrets: [{name: d}]", ""),
			[]string{"ServiceAccount a", "PriorityClass b", "RuntimeClass c", "Secret d"},
		},
		"held": {
			deployment("web", "serviceAccountName: a", "") + object("v1", "ServiceAccount", "a", ""), nil,
		},
		"a namespace": {object("v1", "ConfigMap", "a, namespace: shop", ""), []string{"Namespace shop"}},
		"a class": {
			deployment("web", mountsData, "") + claim("storageClassName: gp3"), []string{"StorageClass gp3"},
		},
		"a claim":            {deployment("web", mountsData, ""), []string{"PersistentVolumeClaim data"}},
		"an optional Secret": {deployment("web", "", "envFrom: [{secretRef: {name: a, optional: true}}]"), nil},
		"a Secret that a Job makes": {
			deployment("web", "", readsKey("hook", "cert")) + job("make", "", "args: [--secret-name=hook]") +
				object("rbac.authorization.k8s.io/v1", "Role", "make",
					`rules: [{apiGroups: [""], resources: [secrets], verbs: [create]}]`),
			nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := plan(Request{Files: read(t, test.files)})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, item := range p.Items() {
				got = append(got, item.Kind+" "+item.Name)
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
			objects, err := p.Objects()
			if err != nil || objects.Validate() != nil {
				t.Errorf("the objects are not valid: %v, %v", err, objects.Validate())
			}
		})
	}
}

func TestPlaceholderSecrets(t *testing.T) {
	for name, test := range map[string]struct{ resource, want string }{
		"no resource": {"", "B=" + placeholder},
		"ExternalSecret": {
			object(external, "ExternalSecret", "x",
				"spec: {target: {name: s}, data: [{secretKey: A}, {secretKey: B}]}"),
			"A=" + placeholder + " B=" + placeholder,
		},
		"dataFrom": {
			object(external, "ExternalSecret", "s", "spec: {dataFrom: [{extract: {key: k}}]}"), "B=" + placeholder,
		},
		"a template": {
			object(external, "ExternalSecret", "s",
				`spec: {data: [{secretKey: p}], target: {template: {data: {B: "pg://u:{{ .p }}@db.example.com"}}}}`),
			"B=pg://u:" + placeholder + "@db.example.com",
		},
		"SealedSecret": {
			object("bitnami.com/v1alpha1", "SealedSecret", "s", "spec: {encryptedData: {B: AgBy}}"), "B=" + placeholder,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := plan(Request{Files: read(t, deployment("web", "", readsKey("s", "B"))+test.resource)})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for name, value := range p.objects[0].(*corev1.Secret).Data {
				got = append(got, name+"="+string(value))
			}
			slices.Sort(got)
			if strings.Join(got, " ") != test.want || !slices.Equal(Placeholders(p.Items()), []string{"Secret s"}) {
				t.Errorf("got %q and %v, want %q", got, p.Items(), test.want)
			}
		})
	}
}

func TestACertificateGetsAKeyPair(t *testing.T) {
	p, err := plan(Request{Files: read(t,
		object("cert-manager.io/v1", "Certificate", "c", "spec: {secretName: s, dnsNames: [shop.example.com]}"))})
	if err != nil {
		t.Fatal(err)
	}
	data := p.objects[0].(*corev1.Secret).Data
	pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	if err := pair.Leaf.VerifyHostname("shop.example.com"); err != nil {
		t.Error(err)
	}
}

func TestNodes(t *testing.T) {
	const host = corev1.LabelHostname
	for name, test := range map[string]struct {
		files string
		nodes int
		want  string
	}{
		"no rule":  {deployment("web", "nodeSelector: {kubernetes.io/os: linux}", ""), 0, "[map[]]"},
		"selector": {deployment("web", "nodeSelector: {pool: a}", ""), 0, "[map[pool:a]]"},
		"selectors that agree": {
			deployment("web", "nodeSelector: {pool: a}", "") + deployment("b", "nodeSelector: {disk: ssd}", ""),
			0, "[map[disk:ssd pool:a]]",
		},
		"selectors that differ": {
			deployment("web", "nodeSelector: {pool: a}", "") + deployment("b", "nodeSelector: {pool: b}", ""),
			0, "[map[pool:a] map[pool:b]]",
		},
		"a label to avoid": {
			deployment("web", "nodeSelector: {spot: a}", "") +
				deployment("b", requires("{key: spot, operator: DoesNotExist}, "+
					"{key: cores, operator: Gt, values: ['4']}"), ""),
			0, "[map[spot:a] map[cores:5]]",
		},
		"apart, with room to surge": {deployment("web", apart(host), ""), 0, "[map[] map[] map[] map[]]"},
		"apart, on the user's":      {deployment("web", apart(host), ""), 3, "[map[] map[] map[]]"},
		"a host port": {
			deployment("web", "", "ports: [{containerPort: 80, hostPort: 80}]"), 0, "[map[] map[] map[] map[]]",
		},
		"apart by zone": {
			deployment("web", apart("z"), ""), 0, "[map[z:domain-1] map[z:domain-2] map[z:domain-3] map[z:domain-4]]",
		},
		"spread over named zones": {
			deployment("web", requires("{key: z, operator: In, values: [a, b]}")+
				", topologySpreadConstraints: [{topologyKey: z, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]", ""),
			0, "[map[z:a] map[z:b] map[z:a]]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := plan(Request{Files: read(t, test.files), Nodes: test.nodes})
			if err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprint(p.nodeLabels); got != test.want || p.Nodes != len(p.nodeLabels) {
				t.Errorf("got %d nodes with %s, want %s", p.Nodes, got, test.want)
			}
		})
	}
}

func TestObstaclesAreReportedTogether(t *testing.T) {
	files := map[string]string{
		`needs the ConfigMap "c"`: deployment("a", "", "envFrom: [{configMapRef: {name: c}}]"),
		`define "db-login"`: deployment("b", "", readsKey("db-logn", "k")) +
			object("v1", "Secret", "db-login", ""),
		`key "k" of Secret/held`: deployment("c", "", readsKey("held", "k")) + object("v1", "Secret", "held", ""),
		"ExternalSecret/e does not give it": deployment("d", "", readsKey("e", "k")) +
			object(external, "ExternalSecret", "e", "spec: {data: [{secretKey: other}]}"),
		"needs a driver":    deployment("e", "volumes: [{name: v, nfs: {server: s, path: /}}]", ""),
		"no Linux node":     deployment("f", "nodeSelector: {kubernetes.io/os: windows}", ""),
		`no node "big"`:     deployment("g", "nodeName: big", ""),
		"default scheduler": deployment("h", "schedulerName: volcano", ""),
		"block devices":     deployment("i", mountsData, "") + claim("volumeMode: Block"),
		"need 3 nodes":      deployment("web", apart(corev1.LabelHostname), ""),
	}
	var all string
	for _, text := range files {
		all += text
	}
	_, err := plan(Request{Files: read(t, all), Nodes: 2})
	obstacles, _ := err.(Obstacles) //nolint:errorlint // For returns it bare
	if len(obstacles) != len(files) {
		t.Fatalf("want %d obstacles, got %v", len(files), err)
	}
	for want := range files {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in %v", want, err)
		}
	}
}

func TestAReleaseThatNeedsASecretFromNowhereIsLeftToFail(t *testing.T) {
	p, err := plan(Request{
		Files: read(t, deployment("web", "", "")), Release: read(t, deployment("web", "", readsKey("new", "k"))),
	})
	if err != nil || len(p.Items()) > 0 {
		t.Errorf("got %v, %v", p, err)
	}
}

func TestStandIns(t *testing.T) {
	web := deployment("web", "", readsKey("login", "k"))
	web = strings.Replace(web, "{name: web}", "{name: web, namespace: shop}", 1)
	db := service("db") + object("v1", "Secret", "login", "stringData: {k: v}")
	p, err := plan(Request{Files: read(t, web), StandIns: []StandIn{{Files: read(t, db), Hosts: []string{"DB.corp."}}}})
	if err != nil {
		t.Fatal(err)
	}
	if p.Aliases["db.corp"] != "db.shop.svc.cluster.local" || len(Placeholders(p.Items())) > 0 {
		t.Errorf("got %v and %v", p.Aliases, p.Items())
	}
	for want, standIn := range map[string]StandIn{
		"is an address":      {Files: read(t, db), Hosts: []string{"10.0.0.1"}},
		"is not a host name": {Files: read(t, db), Hosts: []string{"db.corp:5432"}},
		"inside the cluster": {Files: read(t, db), Hosts: []string{"db.x.svc.cluster.local"}},
		"has no Service":     {Files: read(t, deployment("db", "", "")), Hosts: []string{"db.corp"}},
		"name one of":        {Files: read(t, service("a")+service("b")), Hosts: []string{"db.corp"}},
		"is also defined":    {Files: read(t, deployment("web", "", ""))},
	} {
		_, err := plan(Request{Files: read(t, web), StandIns: []StandIn{standIn}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAnotherFileStartsBeforeAHook(t *testing.T) {
	release := deployment("web", "", "") + job("migrate", preInstall, "args: [psql, -h, db.default]")
	db := deployment("db", "", "") + service("db")
	for name, test := range map[string]struct {
		files []string
		first int
	}{
		"another file":            {[]string{release, db}, 1},
		"one with an application": {[]string{release, db + deployment("api", "", "")}, 0},
		"the hook's own":          {[]string{release + db}, 0},
		"rendered by Helm":        {[]string{release, "---\n# Source: chart/templates/db.yaml\n" + db[4:]}, 0},
		"one it never names":      {[]string{release, deployment("cache", "", "") + service("cache")}, 0},
	} {
		p, err := plan(Request{Files: read(t, test.files...)})
		if err != nil || len(p.First()) != test.first {
			t.Errorf("%s: got %v, %v", name, p, err)
		}
	}
}

func TestFilesGoWhereTheirConfigMapIs(t *testing.T) {
	web := deployment("web", "", "envFrom: [{configMapRef: {name: c}}]")
	for namespace, want := range map[string]string{"shop": "shop", "default": ""} {
		files, got, err := AsApplied(read(t, web+object("v1", "ConfigMap", "c, namespace: "+namespace, "")))
		if err != nil || got != want || len(files.MissingReferences()) > 0 {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}
