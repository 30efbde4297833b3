package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func readText(text string) (*Set, error) { return Read([]string{"-"}, strings.NewReader(text)) }

func readOne(t *testing.T, text string) *Document {
	t.Helper()
	set, err := readText(text)
	if err != nil || len(set.Documents) != 1 {
		t.Fatalf("got %d documents and %v from\n%s", len(set.Documents), err, text)
	}
	return &set.Documents[0]
}

// podWith is a pod whose container has more fields, from line 8 on.
func podWith(fields ...string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n  - name: app\n    image: app:1\n    " + strings.Join(fields, "\n    ") + "\n"
}

func names(set *Set) string {
	var all []string
	for _, doc := range set.Documents {
		all = append(all, doc.Name())
	}
	return strings.Join(all, " ")
}

// inDirectory makes the files in a new working directory.
func inDirectory(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644))
		testkit.Must(t, err)
	}
}

const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n  greeting: " +
	"\"h\u00e9 \U0001F600\"\n  script: |\n    a\n    ---\n"

func TestEverySpellingGivesTheSameObject(t *testing.T) {
	const asJSON = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": " +
		"\"settings\"},\n\t\"data\": {\"greeting\": \"h\\u00e9 \\ud83d\\ude00\", \"script\": \"a\\n---\\n\"}\n}"
	crlf := strings.ReplaceAll(settings, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	testkit.Must(t, err)
	data := "{greeting: \"h\u00e9 \U0001F600\", script: \"a\\n---\\n\"}"
	for name, text := range map[string]string{
		"plain":           settings,
		"no last newline": strings.TrimSuffix(settings, "\n"),
		"CRLF":            crlf,
		"byte-order mark": "\ufeff" + settings,
		"joined files":    "# first\n\ufeff---\n" + settings,
		"UTF-16":          utf16,
		"empty documents": "---\n---\n# nothing\n--- # comment\n" + settings + "...\n---\n",
		"directive":       "%YAML 1.2\n---\n" + settings,
		"JSON":            asJSON,
		"JSON array":      "[" + asJSON + "]",
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + "]}",
		"typed list":      "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: settings}\n  data: " + data,
		"flow style":      "--- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings,}, data: " + data + "}",
		"merged anchor": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n  <<: [&base " +
			data + ", {greeting: overridden}, *base]\n",
	} {
		want := map[string]string{"greeting": "h\u00e9 \U0001F600", "script": "a\n---\n"}
		if diff := cmp.Diff(want, readOne(t, text).Object.(*corev1.ConfigMap).Data); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestScalarsAreReadAsKubectlReadsThem(t *testing.T) {
	pod := readOne(t,
		podWith("tty: yes",
			"ports: [{containerPort: 0x50}, {containerPort: 8_080}, {containerPort: 0644}, {containerPort: 3.0}]",
			"args: [2025-01-31, 1:30, !!str 12]", "resources: {limits: {cpu: .5}}")).Object.(*corev1.Pod)
	app := pod.Spec.Containers[0]
	got := fmt.Sprint(app.TTY, app.Args, app.Resources.Limits.Cpu())
	for _, port := range app.Ports {
		got += fmt.Sprint(" ", port.ContainerPort)
	}
	if want := "true [2025-01-31 1:30 12] 500m 80 8080 420 3"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRefusalsNameThePlaceAndTheWayOut(t *testing.T) {
	const web = ": document 1 (Pod/web): spec.containers[0]."
	for name, tt := range map[string]struct{ text, place, remedy string }{
		"tab": {podWith("ports:", "\t- containerPort: 80"), ":9: document 1: ", "indent with spaces"},
		"leading tab": {
			"apiVersion: v1\nkind: Pod\nmetadata:\n\tname: web\n", ":4: document 1: ", "indent with spaces",
		},
		"bad indentation": {
			settings + "---\n" + podWith("tty: true", "stdin: true") + "   args: []\n",
			":20: document 2: ", "indented like",
		},
		"open quote":    {podWith(`args: ["a]`, "tty: true"), ":8: document 1: ", "close the quote"},
		"duplicate key": {podWith("image: app:2"), ":8" + web + "image: ", "first set on line 7"},
		"no separator":  {settings + "kind: Pod\n", ":10: document 1 (ConfigMap/settings): kind: ", "--- between"},
		"number as string": {
			podWith("env: [{name: PORT, value: 8080}]"), ":8" + web + "env[0].value: ", `in quotes: "8080"`,
		},
		"yes as string": {podWith("args: [yes]"), ":8" + web + "args[0]: ", `in quotes: "yes"`},
		"string as number": {
			podWith(`ports: [{containerPort: "80"}]`), ":8" + web + "ports[0].containerPort: ", "remove the quotes",
		},
		"overflow": {
			podWith(`ports: [{containerPort: 4294967376}]`), ":8" + web + "ports[0].containerPort: ", "too large",
		},
		"quantity": {
			podWith("resources: {limits: {memory: 1GB}}"), ":8" + web + "resources.limits[memory]: ", "128Mi",
		},
		"not a list": {podWith("command: sleep 1"), ":8" + web + "command: ", "expected a list"},
		"misspelt field": {
			podWith("livenesProbe: {}"), ":8" + web + "livenesProbe: ", `did you mean "livenessProbe"`,
		},
		"misplaced field": {podWith("preStop: {}"), ":8" + web + "preStop: ", "belongs under lifecycle"},
		"template value":  {podWith("workingDir: {{ .Values.dir }}"), ":8" + web + "workingDir: ", "helm template"},
		"template block": {
			podWith("{{- if .Values.tty }}", "tty: true", "{{- end }}"), ":8: document 1: ", "helm template",
		},
		"quoted template": {podWith(`workingDir: "{{ .Values.dir }}"`), ":8" + web + "workingDir: ", "helm template"},
		"removed version": {
			"kind: Ingress\napiVersion: extensions/v1beta1\n",
			":2: document 1 (Ingress): apiVersion: ", "1.22; use apiVersion: networking.k8s.io/v1",
		},
		"wrong group": {
			"apiVersion: v1\nkind: Deployment\n",
			":1: document 1 (Deployment): apiVersion: ", "use apiVersion: apps/v1",
		},
		"misspelt kind": {
			"apiVersion: apps/v1\nkind: Deploymnet\n",
			":2: document 1 (Deploymnet): kind: ", `did you mean "Deployment"`,
		},
		"no version": {"kind: Service\n", ":1: document 1 (Service): apiVersion: ", "add apiVersion: v1"},
		"Latin-1":    {strings.Replace(settings, "\u00e9", "\xe9", 1), ":6: ", "save the file as UTF-8"},
		"nothing":    {"# empty\n", ": ", "no Kubernetes objects"},
		"own anchor": {
			"apiVersion: a.b/v1\nkind: Loop\nmetadata: {name: x}\nspec: &a [*a, *a]\n",
			":1: document 1 (Loop/x): ", "anchor contains itself",
		},
		"alias bomb": {aliasBomb(), ":1: document 1 (Bomb/x): ", "aliases expand"},
	} {
		_, err := readText(tt.text)
		problems, _ := errors.AsType[Problems](err)
		if len(problems) != 1 || !strings.HasPrefix(err.Error(), StdinName+tt.place) ||
			!strings.Contains(err.Error(), tt.remedy) {
			t.Errorf("%s: got %v\nwant one problem at %q with %q", name, err, tt.place, tt.remedy)
		}
	}
}

func aliasBomb() string {
	text := "apiVersion: a.b/v1\nkind: Bomb\nmetadata: {name: x}\nl0: &l0 [" + strings.Repeat("x", 200) + "]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("l%d: &l%[1]d [*l%[2]d, *l%[2]d, *l%[2]d]\n", i, i-1)
	}
	return text
}

func TestASecretIsNotRepeatedInItsRefusal(t *testing.T) {
	_, err := readText(
		"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: hunter2!}, stringData: {b: 73914}}")
	if err == nil || !strings.Contains(err.Error(), "2 problems") ||
		strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "73914") {
		t.Errorf("got %v", err)
	}
}

func TestAllProblemsComeAtOnce(t *testing.T) {
	inDirectory(t, map[string]string{
		"a.yaml": "kind: [\n---\n" + podWith("tyy: true", "livenessProbe: {exec: {command: [x]}, successThreshold: 2}"),
		"b.yaml": strings.Replace(settings, "settings", "Settings", 1),
	})
	_, err := Read([]string{"a.yaml", "b.yaml", "c.yaml"}, nil)
	problems, _ := errors.AsType[Problems](err)
	var got []string
	for _, p := range problems {
		got = append(got, fmt.Sprintf("%s:%d %d %s", p.File, p.Line, p.Document, p.Field))
	}
	want := []string{
		"a.yaml:1 1 ", "a.yaml:10 2 spec.containers[0].tyy",
		"a.yaml:11 2 spec.containers[0].livenessProbe.successThreshold", "b.yaml:4 1 metadata.name", "c.yaml:0 0 ",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestADirectoryMayHoldOtherFiles(t *testing.T) {
	inDirectory(t, map[string]string{
		"app/a-pod.YML":             podWith(),
		"app/z/namespace.json":      `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}`,
		"app/monitor.yaml":          "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m}}",
		"app/README.md":             "kind: Pod",
		"app/compose.yaml":          "services:\n\tbroken",
		"app/skaffold.yaml":         "apiVersion: skaffold/v4\nkind: Config\n",
		"app/.git/x.yaml":           "kind: [",
		"app/chart/Chart.yaml":      "apiVersion: v2\nname: chart",
		"app/chart/templates/x.yml": "kind: {{ .Values.kind }}",
	})
	set, err := Read([]string{"app", "app/a-pod.YML"}, nil)
	if want := "Namespace/shop Pod/web ServiceMonitor/m"; err != nil || names(set) != want {
		t.Errorf("got %s, %v; want %s", names(set), err, want)
	}
	if len(set.Warnings) != 3 {
		t.Errorf("want warnings of the chart and the two other YAML files, got %q", set.Warnings)
	}
}

func TestKustomizations(t *testing.T) {
	inDirectory(t, map[string]string{
		"k/base/kustomization.yaml": "resources: [pod.yaml]",
		"k/base/pod.yaml":           "# the app\n" + podWith("ports: [{containerPort: 0}]"),
		"k/prod/kustomization.yaml": "namePrefix: prod-\nresources: [../base]\nconfigMapGenerator: [{name: c, " +
			"literals: [u=http://db], options: {disableNameSuffixHash: true}}]",
		"remote/kustomization.yaml": "resources:\n- http://127.0.0.1:1/app.yaml",
		"broken/kustomization.yaml": "resources: [pod.yaml]",
		"broken/pod.yaml":           podWith("image: again"),
	})
	set, err := Read([]string{"k"}, nil)
	if want := "ConfigMap/prod-c Pod/prod-web"; err != nil || names(set) != want {
		t.Fatalf("got %s, %v; want %s", names(set), err, want)
	}
	if pod := set.Documents[1]; len(pod.Object.GetAnnotations()) > 0 || !pod.Rendered {
		t.Errorf("got annotations %v, rendered %v", pod.Object.GetAnnotations(), pod.Rendered)
	}
	if err := set.Validate(); err == nil || !strings.HasPrefix(err.Error(), "k/base/pod.yaml:9: ") {
		t.Errorf("want the fault placed in the base, got %v", err)
	}
	for path, want := range map[string]string{
		"remote":                    `remote/kustomization.yaml:2: "http://127.0.0.1:1/app.yaml" is remote`,
		"broken/kustomization.yaml": "broken/pod.yaml:8: document 1: spec.containers[0].image: duplicate key",
	} {
		if _, err := Read([]string{path}, nil); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHelmHooksRunInOrder(t *testing.T) {
	var text string
	for _, object := range [][3]string{
		{"Job", "smoke", "helm.sh/hook: post-install"},
		{"Pod", "test", "helm.sh/hook: test"},
		{"Deployment", "web", ""},
		{"Job", "migrate", `helm.sh/hook: "pre-install, pre-upgrade", helm.sh/hook-weight: "10"`},
		{"Job", "backup", `helm.sh/hook: pre-install, helm.sh/hook-weight: "9"`},
		{"Secret", "login", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"`},
		{"Job", "cleanup", "helm.sh/hook: pre-delete"},
		{"Namespace", "shop", ""},
	} {
		text += fmt.Sprintf("---\n# Source: shop/templates/x.yaml\n{apiVersion: %s, kind: %s, metadata: {name: %s, "+
			"annotations: {%s}}}\n",
			kube.KindNamed(object[0]).GroupVersion(), object[0], object[1], object[2])
	}
	set, err := readText(text)
	want := "Namespace/shop Secret/login Job/backup Job/migrate Deployment/web Job/smoke"
	if err != nil || names(set) != want {
		t.Fatalf("got %s, %v; want %s", names(set), err, want)
	}
	if got := set.Documents[0].Template; got != "shop/templates/x.yaml" {
		t.Errorf("got template %q", got)
	}
}

func TestMissingReferences(t *testing.T) {
	set, err := readText(settings + "---\n" + podWith(
		"envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: settings}}, {secretRef: {name: extra, "+
			"optional: true}}]",
		"env: [{name: A, valueFrom: {secretKeyRef: {name: settings, key: a}}}, {name: B, valueFrom: "+
			"{configMapKeyRef: {name: flags, key: b}}}]"))
	testkit.Must(t, err)
	var got []string
	for _, reference := range set.MissingReferences() {
		got = append(got, reference.Kind+"/"+reference.Name)
	}
	if diff := cmp.Diff([]string{"Secret/settings", "ConfigMap/flags"}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		settings, podWith("livenessProbe: {httpGet: {port: http}}"),
		`[{"kind": "List", "items": [{}]}]`, "a: &a {<<: *a}\nkind: Pod\napiVersion: v1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := readText(text)
		if err == nil && len(set.Documents) == 0 {
			t.Error("nothing was read, and nothing was refused")
		}
		for _, doc := range set.Documents {
			again, _ := readText(string(doc.JSON))
			same := len(again.Documents) == 1 && cmp.Equal(again.Documents[0].Object, doc.Object)
			if doc.Hook == nil && !same {
				t.Errorf("%s reads back as another object", doc.JSON)
			}
			support.Warnings(doc.Object)
			_ = doc.Validate() // it must not panic
		}
	})
}
