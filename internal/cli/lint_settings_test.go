package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// served is a Deployment and its Service, with a container that has no preStop delay. more may add containers.
func served(name, more string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [%s{name: app, image: app, ports: [{containerPort: 80}]}]
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 80}]}}
`, name, more)
}

func save(t *testing.T, name, text string) { testkit.Must(t, os.WriteFile(name, []byte(text), 0o600)) }

// expect runs a command line, checks its exit code, and checks that its output has each part.
// A part that begins with ! must not be there.
func expect(t *testing.T, line string, code int, parts ...string) {
	t.Helper()
	var output strings.Builder
	root := newRoot()
	root.SetArgs(strings.Fields(line))
	root.SetOut(&output)
	root.SetErr(&output)
	err := root.ExecuteContext(t.Context())
	got, isStatus := errors.AsType[exitStatus](err)
	if err != nil && !isStatus {
		got = exitFailed
		output.WriteString(err.Error())
	}
	if int(got) != code {
		t.Errorf("%s: exit code %d, want %d:\n%s", line, got, code, &output)
	}
	for _, part := range parts {
		if text, unwanted := strings.CutPrefix(part, "!"); strings.Contains(output.String(), text) == unwanted {
			t.Errorf("%s: want %q in:\n%s", line, part, &output)
		}
	}
}

func TestLintFollowsTheSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	save(t, "app.yaml", served("web", "")+served("api", ""))
	save(t, "evenkeel.yaml", `manifests: [app.yaml]
workloads:
  deployment/api: {behind: [alb]}
lint:
  severities: {no-prestop-delay: error}
  waivers:
    - {id: no-prestop-delay, object: deploy/web, reason: it drains by <itself>}
    - {id: invalid-object, reason: gone}
`)
	expect(t, "lint", 1, "using the settings in evenkeel.yaml", "error [no-prestop-delay] Deployment/api",
		"Waived [no-prestop-delay] Deployment/web: it drains by <itself>", "!error [no-prestop-delay] Deployment/web",
		"The waiver of invalid-object covers no finding", "Service/api, is behind alb", "!Service/web, is behind alb")
	expect(t, "lint -o markdown", 1, "| **no-prestop-delay**<br>error | Deployment/api<br>app.yaml:", `by \<itself\>`)
	expect(t, "lint --fail-on never --behind nlb", 0, "!behind alb")

	// A command line of the first release means what it meant.
	expect(t, "lint app.yaml", 0, "evenkeel.yaml is not used", "warning [no-prestop-delay] Deployment/web")
	expect(t, "lint app.yaml --settings evenkeel.yaml", 1)
	expect(t, "lint --no-settings", 2, "name files")
	save(t, "evenkeel.yaml", "manifests: [app.yaml]\nworkloads: {deployment/wbe: {}}\n")
	for _, command := range []string{"lint", "drill"} {
		expect(t, command, 2, "evenkeel.yaml:2: ", "did you mean deployment/web?")
	}
	save(t, "evenkeel.yaml", served("web", ""))
	expect(t, "lint evenkeel.yaml", 0, "2 objects checked", "!settings")
}

func TestOnlyNewFindingsFailAgainstABaseline(t *testing.T) {
	t.Chdir(t.TempDir())
	save(t, "app.yaml", served("web", ""))
	const lint = "lint . --fail-on warning --baseline .known.json"
	expect(t, lint, 2, "write it with --write-baseline")
	expect(t, lint+" --write-baseline", 0, "wrote ")

	// The object moves to another file and line, and its container to another place.
	testkit.Must(t, os.Remove("app.yaml"))
	moved := "\n\n" + served("web", "{name: first, image: other:1}, ")
	save(t, "moved.yaml", moved)
	expect(t, lint, 0, "in the baseline", "!did not find")

	save(t, "moved.yaml", moved+served("api", ""))
	expect(t, lint, 1, "Deployment/api", "!Deployment/web")
	save(t, "moved.yaml", served("api", ""))
	expect(t, lint, 1, "that lint did not find")

	save(t, "moved.yaml", moved)
	save(t, ".graver.yaml", "lint: {severities: {no-prestop-delay: error}}\n")
	expect(t, lint+" --settings .graver.yaml", 1, "error [no-prestop-delay]")

	expect(t, "lint . --baseline moved.yaml --write-baseline", 2, "is not a baseline")
	save(t, "broken.yaml", "apiVersion: v1\nkind: [")
	expect(t, lint+" --write-baseline", 2, "the baseline was not written")
}
