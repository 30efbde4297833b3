package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the JSON Schema in docs/reference")

const referenceDir = "../../../docs/reference/"

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := parse(FileName, []byte(text))
	testkit.Must(t, err)
	return f
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got %v", part, err)
		}
	}
}

// inDirectory runs the rest of a test in a directory that holds the files.
func inDirectory(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		testkit.Must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		testkit.Must(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func TestAProblemHasItsLineAndTheWayOut(t *testing.T) {
	const web = "workloads:\n  deployment/web:\n    "
	for text, want := range map[string]string{
		"\nmanifest: [a]":                            `yaml:2: there is no key "manifest"; did you mean manifests?`,
		"lint: {zzz: 1}":                             "choose among failOn, severities, waivers, baseline",
		"scenarios:\n- rollout\n- evcit":             `:3: scenarios[1]: there is no scenario "evcit"`,
		"behind: [ingress-ngnix]":                    "did you mean ingress-nginx?",
		"assume: {drop-lga: 1s}":                     "did you mean drop-lag?",
		"assume:\n  drop-lag: soon":                  ":2: assume.drop-lag: ",
		"lint: {severities: {no-prestop: info}}":     `there is no rule "no-prestop"; `,
		"lint: {waivers: [{id: no-prestop-delay}]}":  "lint.waivers[0]: needs the key reason",
		"lint: {waivers: [~]}":                       "needs the key id",
		"rate: 1\n\nrate: 2":                         ":3: rate: is given twice, first on line 1",
		"workloads:\n  deploy/a:\n  Deployment/a:":   ":3: workloads.deployment/a: is given twice",
		"workloads: {web: {}}":                       "such as deployment/web",
		"manifests: chart":                           "must be a list",
		"timeout: 5":                                 "with its unit",
		"rate: .nan":                                 "is not a number",
		"rate:":                                      "has no value",
		"rate: 1\n---\nrate: 2":                      ":3: a second document",
		"- a":                                        "must be a mapping",
		"rate: 1\n\tnodes: 2":                        "yaml:2: ",
		"standIns: [{manifests: [a], hosts: [a:1]}]": "no scheme or port",
		web + "skip: true":                           "give the reason",
		web + "load: maybe":                          "true or false",
		web + "dependencies: [deploy/web]":           "cannot depend on itself",
		web + "jobs: {enqueue: [a], done: [b]}":      ":3: workloads.deployment/web.jobs: jobs.enqueue must",
		web + "requests: [{weight: 0}]":              "from 1 to 100",
		web + "requests: [{expect: 2xx}]":            "such as 202",
		web + "requests: [{body: {a: 1}}]":           "put it in quotes",
		web + "requests: [{body: a, bodyFile: b}]":   "not both",
		web + `requests: [{body: "${A:-b}"}]`:        "write a variable as ${NAME}",
		web + `requests: [{path: "/${TOKEN}"}]`:      "only in the query",
		web + "requests: [{headers: {a: x, A: y}}]":  "is given twice",
		web + "requests: [{}]\n    load: false":      "would not be sent",
		"lint: &a {<<: *a}":                          "too many values",
	} {
		_, err := parse(FileName, []byte(text))
		wantError(t, err, want)
	}
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := parse(FileName, []byte("rate: fast\nnode: 2\nruntime: docker\n"))
	wantError(t, err, ":1: rate", ":2: there is no key", ":3: runtime")
}

func TestAManifestIsNoSettingsFile(t *testing.T) {
	if _, err := parse(FileName, []byte("apiVersion: v1\nkind: Pod\n")); !errors.Is(err, ErrManifest) {
		t.Errorf("got %v", err)
	}
}

func TestSizeIsLimited(t *testing.T) {
	inDirectory(t, map[string]string{FileName: strings.Repeat("#", maxFileSize+1)})
	_, err := Read(FileName)
	wantError(t, err, "larger than the limit of 1 MiB")
}

func TestAFileAsWindowsSavesItReadsTheSame(t *testing.T) {
	const clean = "workloads:\n  deployment/web:\n    skip: déjà vu\n" +
		"    requests:\n      - body: |\n          a\n          b\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	testkit.Must(t, err)
	for _, text := range []string{windows, "\ufeff" + windows, wide} {
		if got, want := mustParse(t, text), mustParse(t, clean); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, want %+v", text, got, want)
		}
	}
}

func TestAnchorsShareSettings(t *testing.T) {
	f := mustParse(t, "workloads:\n  deployment/a: &a {rate: 5, timeout: 1s}\n  deployment/b: {<<: *a, rate: 7}\n")
	if b := f.Workloads["deployment/b"]; b.Rate != 7 || b.Timeout != f.Workloads["deployment/a"].Timeout {
		t.Errorf("got %+v", b)
	}
}

func TestPathsAreFromTheFileAndFlagsWin(t *testing.T) {
	inDirectory(t, map[string]string{
		"ci/chart/Chart.yaml": "", "ci/ci.yaml": "", "ci/plain.yaml": "",
		"ci/a.yaml": "manifests: [chart]\nvalues: [ci.yaml]\nset: [a=1]\nnamespace: shop\n",
		"ci/b.yaml": "manifests:\n- chrat\n",
		"ci/c.yaml": "manifests: [plain.yaml]\nvalues: [ci.yaml]\n",
	})
	source := func(path string, flags manifest.Source) (manifest.Source, error) {
		f, err := Read(path)
		testkit.Must(t, err)
		return f.Source(flags)
	}
	for _, tt := range []struct{ flags, want manifest.Source }{
		{want: manifest.Source{
			Paths: []string{"ci/chart"}, Values: []string{"ci/ci.yaml"}, Sets: []string{"a=1"}, Namespace: "shop",
		}},
		{
			manifest.Source{Values: []string{"v"}, Sets: []string{"a=2"}, Namespace: "n"},
			manifest.Source{
				Paths: []string{"ci/chart"}, Values: []string{"v"}, Sets: []string{"a=1", "a=2"}, Namespace: "n",
			},
		},
		{manifest.Source{Paths: []string{"-"}}, manifest.Source{Paths: []string{"-"}, Namespace: "shop"}},
	} {
		if got, err := source("ci/a.yaml", tt.flags); err != nil || !reflect.DeepEqual(got, tt.want) {
			t.Errorf("with %+v: got %+v, %v", tt.flags, got, err)
		}
	}
	_, err := source("ci/b.yaml", manifest.Source{})
	wantError(t, err, "ci/b.yaml:2: manifests[0]: ci/chrat does not exist; did you mean chart?")
	_, err = source("ci/c.yaml", manifest.Source{})
	wantError(t, err, "ci/c.yaml:2: values: is for a Helm chart")
}

func TestSchemaInTheDocsIsCurrent(t *testing.T) {
	const path = referenceDir + "evenkeel.schema.json"
	var want bytes.Buffer
	encoder := json.NewEncoder(&want)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	testkit.Must(t, encoder.Encode(JSONSchema()))
	if *update {
		testkit.Must(t, os.WriteFile(path, want.Bytes(), 0o644))
	}
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want.Bytes()) {
		t.Errorf("%s is out of date; run this test with -update", path)
	}
}

func checkWithSchema(t *testing.T, text string) error {
	t.Helper()
	var schema spec.Schema
	encoded, err := json.Marshal(JSONSchema())
	testkit.Must(t, errors.Join(err, json.Unmarshal(encoded, &schema)))
	var document any
	testkit.Must(t, yaml.Unmarshal([]byte(text), &document))
	return validate.AgainstSchema(&schema, document, strfmt.Default)
}

func TestSchemaRefusesWhatTheReaderDoes(t *testing.T) {
	for _, text := range []string{
		"manifest: [a]", "scenarios: [evcit]", "timeout: 5", "lint: {waivers: [{id: no-prestop-delay}]}",
		"workloads: {deployment/a: {requests: [{weight: 0}]}}", "workloads: {deployment/a: {request: []}}",
	} {
		if checkWithSchema(t, text) == nil {
			t.Errorf("the schema accepts %s", text)
		}
	}
}

func TestTheReferenceHasEveryKeyAndValidExamples(t *testing.T) {
	page, err := os.ReadFile(referenceDir + "settings.md")
	testkit.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		mustParse(t, block[1])
		testkit.Must(t, checkWithSchema(t, block[1]))
	}
	var check func(*Schema)
	check = func(schema *Schema) {
		for key, inner := range schema.Properties {
			if !strings.Contains(string(page), "`"+key+"`") {
				t.Errorf("settings.md does not describe %s", key)
			}
			check(inner)
		}
		for _, inner := range []*Schema{schema.Items, schema.PatternProperties[".*"]} {
			if inner != nil {
				check(inner)
			}
		}
	}
	check(JSONSchema())
}

func FuzzParse(f *testing.F) {
	f.Add("workloads: {deployment/a: &a {requests: [{body: '${A}'}], assume: {drop-lag: 1s}}, sts/b: {<<: [*a]}}")
	f.Add("[apiVersion, 1, kind]")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(FileName, []byte(text)); err != nil && !strings.HasPrefix(err.Error(), FileName) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
