// Package layering checks the imports against the rules in docs/contributing/architecture.md.
package layering

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const internal = "github.com/evenkeel-project/evenkeel/internal/"

// mayNotImport covers each folder of internal/ and all below it, through any number of imports.
var mayNotImport = map[string][]string{
	"kube":    {internal},
	"sandbox": {internal, "k8s.io/"},
	"server":  {internal + "tools/", internal + "manifest/"},
	"tools":   {internal + "server/", internal + "sandbox/"},
}

func TestFoldersImportOnlyWhatTheyMay(t *testing.T) {
	for folder, forbidden := range mayNotImport {
		own := internal + folder + "/"
		for path, dependencies := range packagesUnder(t, folder) {
			for _, dependency := range dependencies {
				isUnder := func(prefix string) bool { return strings.HasPrefix(dependency+"/", prefix) }
				if !isUnder(own) && slices.ContainsFunc(forbidden, isUnder) {
					t.Errorf("%s may not import %s", strings.TrimPrefix(path, internal), dependency)
				}
			}
		}
	}
}

func TestTheLoadAgentLinksNothingOfKubernetes(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "./cmd/evenkeel-agent")
	list.Dir = testenv.Root(t)
	out, err := list.Output()
	if err != nil || strings.Contains(string(out), "k8s.io/") {
		t.Errorf("it links these (%v):\n%s", err, out)
	}
}

// packagesUnder maps each package to all that it depends on. It leaves out those that only serve tests.
func packagesUnder(t *testing.T, folder string) map[string][]string {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./internal/"+folder+"/...")
	list.Dir = testenv.Root(t)
	out, err := list.Output()
	if err != nil {
		t.Fatalf("list %s: %v", folder, err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		if paths := strings.Fields(line); !strings.HasSuffix(paths[0], "test") {
			packages[paths[0]] = paths[1:]
		}
	}
	if len(packages) == 0 {
		t.Fatalf("internal/%s has no packages", folder)
	}
	return packages
}
