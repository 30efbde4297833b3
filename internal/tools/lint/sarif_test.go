package lint

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestSARIFHasWhatGitHubRequires(t *testing.T) {
	faulty := strings.Replace(sound, "        "+readiness+"\n", "", 1)
	root := t.TempDir()
	for _, name := range []string{".git", "deploy/web.yaml", "deploy/chart/templates/app.yaml"} {
		testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		testkit.Must(t, os.WriteFile(filepath.Join(root, name), []byte(faulty), 0o644))
	}
	t.Chdir(filepath.Join(root, "deploy"))
	from := func(path string) *manifest.Set {
		set, err := manifest.Read([]string{path}, strings.NewReader("---\n# Source: web/templates/app.yaml\n"+faulty))
		testkit.Must(t, err)
		return set
	}
	var objects []kube.Object
	for _, document := range from("web.yaml").Documents {
		object := document.Defaulted()
		object.SetNamespace("shop")
		objects = append(objects, object)
	}
	for want, report := range map[string]*Report{
		"deploy/web.yaml":                 Files(from("web.yaml"), Options{}),
		"deploy/chart/templates/app.yaml": Files(from("-"), Options{}),
		"cluster/shop/Deployment/web":     Objects(objects, Options{}),
	} {
		run := report.SARIF().Runs[0]
		if place := run.Results[0].Locations[0].Physical; place.Artifact.URI != want || place.Region.StartLine < 1 {
			t.Errorf("got %+v, want %s", place, want)
		}
		for _, rule := range run.Tool.Driver.Rules {
			if rule.Help.Text == "" || rule.FullDescription.Text == "" || len(rule.FullDescription.Text) > 1024 {
				t.Errorf("the rule is %+v", rule)
			}
		}
	}
}
