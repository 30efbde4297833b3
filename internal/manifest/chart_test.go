package manifest

import (
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

const settingsTemplate = `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  colour: {{ .Values.colour }}
  size: {{ .Values.size }}
  upgrade: "{{ .Release.IsUpgrade }}"
  version: {{ .Capabilities.KubeVersion.Version }}
  budgets: "{{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}"
`

func hookTemplate(name, event string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + ", annotations: {helm.sh/hook: " + event + "}}}"
}

func inChartDirectory(t *testing.T, more map[string]string) {
	t.Helper()
	testkit.Need(t, "helm")
	files := map[string]string{
		"chart/Chart.yaml":              "{apiVersion: v2, name: My_Shop, version: 1.0.0}",
		"chart/values.yaml":             "colour: red\nsize: small\n",
		"chart/templates/settings.yaml": settingsTemplate,
	}
	maps.Copy(files, more)
	inDirectory(t, files)
}

func mustHold(t *testing.T, set *Set, texts ...string) {
	t.Helper()
	var all string
	for _, doc := range set.Documents {
		all += string(doc.JSON)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("%s is not in %s", text, all)
		}
	}
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestAChartIsRenderedForEachOperation(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	values, err := utf16.NewEncoder().String("colour: blue\r\nsize: big\r\n")
	testkit.Must(t, err)
	inChartDirectory(t, map[string]string{
		"chart/templates/seed.yaml":    hookTemplate("seed", "post-install"),
		"chart/templates/migrate.yaml": hookTemplate("migrate", "pre-upgrade"),
		"chart/templates/test.yaml":    hookTemplate("test", "test"),
		"chart/crds/kinds.yaml":        "{apiVersion: v1, kind: Secret, metadata: {name: from-crds}}",
		"more/a,b.yaml":                values,
		"more/pod.yaml":                podWith(),
	})
	source := Source{
		Paths: []string{"chart", "more"}, Values: []string{"more/a,b.yaml"}, Sets: []string{"size=$(huge); x"},
		Namespace: "web",
	}
	set, err := source.Read(t.Context(), nil)
	want := "Namespace/web Secret/from-crds ConfigMap/my-shop Pod/web Secret/seed"
	if err != nil || names(set) != want {
		t.Fatalf("got %s, %v; want %s", names(set), err, want)
	}
	mustHold(t, set, `"colour":"blue"`, `"size":"$(huge); x"`, `"upgrade":"false"`, `"budgets":"true"`,
		`"version":"v1.`+version.KubernetesMinor, `"name":"my-shop","namespace":"web"`)
	if pod := set.Documents[3]; pod.Namespace() != "default" || pod.Chart != nil {
		t.Errorf("the plain file was taken for part of the chart: %+v", pod)
	}

	upgrade, err := set.For(t.Context(), Upgrade)
	testkit.Must(t, err)
	upgrade, err = upgrade.WithValues(t.Context(), "{colour: green, size: tiny}")
	want = "Namespace/web Secret/migrate Secret/from-crds ConfigMap/my-shop Pod/web"
	if err != nil || names(upgrade) != want {
		t.Fatalf("got %s, %v; want %s", names(upgrade), err, want)
	}
	mustHold(t, upgrade, `"colour":"green"`, `"size":"$(huge); x"`, `"upgrade":"true"`)
}

func TestAnArchiveNamesItsTemplate(t *testing.T) {
	inChartDirectory(t, nil)
	run(t, "helm", "package", "chart")
	set, err := Read([]string{"My_Shop-1.0.0.tgz"}, nil)
	testkit.Must(t, err)
	if got, want := set.Documents[0].Place(), "My_Shop-1.0.0.tgz (My_Shop/templates/settings.yaml)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAChartsFaultsSayTheWayOut(t *testing.T) {
	inChartDirectory(t, map[string]string{
		"needy/Chart.yaml": "{apiVersion: v2, name: needy, version: 1.0.0, " +
			"dependencies: [{name: db, version: 1.0.0}]}",
		"picky/Chart.yaml":       "{apiVersion: v2, name: picky, version: 1.0.0}",
		"picky/templates/a.yaml": `{{ required "give a host" .Values.host }}`,
		"pod.yaml":               podWith(), "tabs.yaml": "a:\n\tb: 1\n", "list.yaml": "- a\n", "not.tgz": "text",
	})
	chart := []string{"chart"}
	for want, source := range map[string]Source{
		"run `helm dependency build needy`": {Paths: []string{"needy"}},
		"give a host":                       {Paths: []string{"picky"}},
		"it is not a chart archive":         {Paths: []string{"not.tgz"}},
		"--values: none of the paths":       {Paths: []string{"pod.yaml"}, Values: []string{"list.yaml"}},
		"tabs.yaml:2: a tab":                {Paths: chart, Values: []string{"tabs.yaml"}},
		"list.yaml:1: expected values":      {Paths: chart, Values: []string{"list.yaml"}},
		"invalid release name":              {Paths: chart, ReleaseName: "--help"},
		"chart/templates/settings.yaml:7: ": {Paths: chart, Sets: []string{"size=1"}},
	} {
		if _, err := source.Read(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := Read(chart, nil); err == nil || !strings.Contains(err.Error(), "install Helm") {
		t.Errorf("without helm, got %v", err)
	}
}

func TestALineOfATemplateIsGivenOnlyIfItIsCertain(t *testing.T) {
	const template = `{{/*
kind: Pod
*/}}
kind: Service
---
kind: Pod
metadata:
  name: {{ include "name" . }}
spec:
  {{- if .Values.quick }}
  hostname: {{ .Values.a }}
  {{- else }}
  hostname: {{ .Values.b }}
  {{- end }}
  initContainers:
  {{- range .Values.steps }}
  - name: {{ . }}
    image: step
  {{- end }}
  containers:
  {{- include "proxy" . }}
  - name: app
    image: {{ .Values.image }}:{{ .Values.tag }}
    {{- toYaml .Values.more | nindent 4 }}
`
	const output = `kind: Pod
metadata:
  name: web
spec:
  hostname: web
  initContainers:
  - name: one
    image: step
  - name: two
    image: step
  containers:
  - name: proxy
    image: proxy:1
  - name: app
    image: app:1
    tty: true
`
	lineOf := func(template, field string) int {
		root := parseDocuments(output)[0].root
		moveToTemplate(root, strings.Split(output, "\n"), template)
		return (&Document{Line: root.Line, node: root}).LineOf(field)
	}
	for field, want := range map[string]int{
		"": 6, "metadata.name": 8, "spec.hostname": 9, "spec.initContainers[1].image": 15,
		"spec.containers[0].image": 20, "spec.containers[1].image": 23, "spec.containers[1].tty": 22,
		"spec.containers[1].lifecycle": 22,
	} {
		if got := lineOf(template, field); got != want {
			t.Errorf("%q is at line %d, want %d", field, got, want)
		}
	}
	for _, unclear := range []string{`{{ include "pod" . }}`, template + template} {
		if got := lineOf(unclear, "spec.containers[1].image"); got != 0 {
			t.Errorf("got line %d of\n%s", got, unclear)
		}
	}
}

func TestThePreviousReleaseIsReadFromGit(t *testing.T) {
	testkit.Need(t, "git")
	inChartDirectory(t, map[string]string{
		"live.yaml": "colour: blue", ".gitattributes": "live.yaml export-ignore",
		"chart/templates/back.yaml": hookTemplate("back", "pre-rollback"),
	})
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	run(t, "git", "init", "-q")
	run(t, "git", "add", ".")
	run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "-qm", "first")
	for name, text := range map[string]string{
		"live.yaml": "colour: green", "added.yaml": "colour: pink", "untracked.yaml": "size: secret",
	} {
		testkit.Must(t, os.WriteFile(name, []byte(text), 0o600))
	}
	run(t, "git", "add", "added.yaml")
	status := run(t, "git", "status", "--porcelain")

	source := Source{Paths: []string{"chart"}, Values: []string{"live.yaml", "added.yaml", "untracked.yaml"}}
	previous, err := source.ReadPrevious(t.Context(), []string{"HEAD"})
	testkit.Must(t, err)
	mustHold(t, previous.Installed, `"colour":"blue"`, `"size":"secret"`)
	if got := previous.Installed.Documents[0].Place(); got != "HEAD:chart/templates/settings.yaml:1" {
		t.Errorf("the object is at %s", got)
	}
	if got := names(previous.Rollback); got != "Secret/back ConfigMap/my-shop" {
		t.Errorf("the rollback applies %s", got)
	}
	if after := run(t, "git", "status", "--porcelain"); after != status {
		t.Errorf("the work tree or the index changed from\n%s to\n%s", status, after)
	}
	for ref, want := range map[string]string{"--all": "with a hyphen", "v9": "neither a file nor a revision"} {
		_, err := source.ReadPrevious(t.Context(), []string{ref})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", ref, err, want)
		}
	}
}
