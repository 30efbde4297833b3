// Package layering checks the imports against the table in docs/architecture.md.
package layering

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const internal = "github.com/evenkeel-project/evenkeel/internal/"

var server = []string{"store", "registry", "api", "control", "node", "network", "runtime", "keeper", "cluster", "journal"}

// Each rule covers a package and those below it. Names without a dot or a
// leading slash are under internal/; standard packages are written "/os".
var rules = []struct {
	packages []string
	// never may not be reached at all; notDirectly may come in through a library.
	never, notDirectly, except []string
}{
	{packages: []string{"store"}, never: []string{""}, notDirectly: []string{"k8s.io/api"}},
	{packages: []string{"manifest"}, never: []string{""}},
	{packages: []string{"registry"}, never: []string{"api", "control", "node", "network", "runtime"}},
	{packages: []string{"api"}, never: []string{"control", "node", "runtime"}, notDirectly: []string{"store"}},
	{packages: []string{"control"}, never: []string{"api", "node", "runtime", "keeper"}, notDirectly: []string{"store", "/net/http", "/os/exec"}},
	{packages: []string{"node"}, never: []string{"control", "api"}, notDirectly: []string{"store"}},
	{packages: []string{"node/lifecycle"}, never: []string{"store", "registry", "runtime"}, notDirectly: []string{"/os", "/net", "/context", "/sync"}},
	{packages: []string{"node/probe", "runtime", "keeper"}, never: []string{"store", "registry"}},
	{packages: []string{"keeper"}, never: []string{"k8s.io"}},
	{packages: []string{"network"}, never: []string{"control", "node", "api"}, notDirectly: []string{"store"}},
	{
		packages: []string{"timeline", "drill", "lint", "why", "dashboard", "apply"}, never: server,
		// These hold no state of a server's: an annotation's syntax, the image store, the STATUS column.
		except: []string{"network/hostaddr", "runtime/image", "registry/columns"},
	},
}

func within(path string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		switch {
		case name == "":
			return strings.HasPrefix(path, internal)
		case strings.HasPrefix(name, "/"):
			name = name[1:]
		case !strings.Contains(name, "."):
			name = internal + name
		}
		return path == name || strings.HasPrefix(path, name+"/")
	})
}

func TestPackagesKnowOnlyWhatTheyMay(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}`, "./internal/...")
	list.Dir = testenv.Root(t)
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		parts := strings.Split(strings.TrimSpace(line), "|")
		path, imports, deps := parts[0], strings.Fields(parts[1]), strings.Fields(parts[2])
		if slices.Contains(imports, "testing") {
			continue // support for tests
		}
		for _, rule := range rules {
			for _, name := range rule.packages {
				if !within(path, name) {
					continue
				}
				checked[name] = true
				for _, dep := range deps {
					forbidden := within(dep, rule.never...) || (within(dep, rule.notDirectly...) && slices.Contains(imports, dep))
					if forbidden && !within(dep, name) && !within(dep, rule.except...) {
						t.Errorf("%s may not know %s", strings.TrimPrefix(path, internal), dep)
					}
				}
			}
		}
	}
	for _, rule := range rules {
		for _, name := range rule.packages {
			if !checked[name] {
				t.Errorf("a rule names %s, which does not exist", name)
			}
		}
	}
}
