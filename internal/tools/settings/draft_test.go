package settings

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func service(name string, port int) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, "+
		"spec: {selector: {app: %[1]s}, ports: [{port: %d}]}}\n", name, port)
}

var release = deployment("api", `image: api, livenessProbe: {httpGet: {path: "/live?key=k", port: 80}},
      readinessProbe: {httpGet: {path: /admin, port: 9000}}, envFrom: [{configMapRef: {name: api}}], env: [
      {name: PRICING, value: "http://pricing.default.svc/"}, {name: CACHE_HOST, value: "cache:6379"},
      {name: DB, value: "postgres://me:hunter2@db.rds.test:5432/shop"}, {name: SELF, value: "https://shop.test"},
      {name: BIND_ADDRESS, value: 0.0.0.0}, {name: FILE, value: app.conf}]`) + service("api", 80) +
	deployment("pricing", "image: pricing") + service("pricing", 80) +
	deployment("cache", "image: redis") + service("cache", 6379) + deployment("worker", "image: worker") + `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: api}, data: {SMTP_HOST: mail.test}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules:
    - host: shop.test
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: &api {service: {name: api, port: {number: 80}}}}
          - {path: "/v(1|2)", pathType: ImplementationSpecific, backend: *api}
`

func TestDraftGuessesFromTheManifests(t *testing.T) {
	files := readManifests(t, release)
	source := manifest.Source{Paths: []string{"deploy/a, b.yaml"}}
	text, todo, err := Draft{Path: "ci/" + FileName, Source: source, Files: files}.Text()
	testkit.Must(t, err)
	for _, want := range []string{
		`manifests: ["../deploy/a, b.yaml"]`,
		"      - {path: /live} # a guess, from the liveness probe\n" +
			"      #- {path: /api} # a guess, from the Ingress shop\n      #- method",
		"      - {path: /} # a guess\n",
		"#dependencies: [deployment/pricing]\n",
		"#  in: deployment/cache\n",
		"#standIns:\n#  - {manifests: [stand-in-1.yaml], hosts: [db.rds.test]}\n" +
			"#  - {manifests: [stand-in-2.yaml], hosts: [mail.test]}\n\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the draft lacks %q:\n%s", want, text)
		}
	}
	if len(todo) != 4 || strings.Contains(text, "hunter2") {
		t.Errorf("want two guesses, a worker and the hosts to look at, and no password: %q\n%s", todo, text)
	}
	if cache := mustParse(t, text).Workloads["deployment/cache"]; cache.Skip != "" || cache.Requests != nil {
		t.Errorf("the store has %+v", cache)
	}

	switchedOn := regexp.MustCompile(`(?m)^( *)#(\S|  )`).ReplaceAllString(text, "$1$2")
	if f := mustParse(t, switchedOn); f.Workloads["deployment/worker"].Jobs == nil || len(f.StandIns) != 2 {
		t.Errorf("deleting each # gave\n%s", switchedOn)
	}
	for _, version := range []string{text, switchedOn} {
		testkit.Must(t, checkWithSchema(t, version))
		testkit.Must(t, mustParse(t, version).CheckNames(files))
	}
}

func TestFindManifests(t *testing.T) {
	const object = "apiVersion: v1\nkind: Service\n"
	for want, names := range map[string][]string{
		"[.]":                 {"Chart.yaml", "templates/a.yaml"},
		"[deploy/chart]":      {"deploy/chart/Chart.yaml", "deploy/chart/charts/db/Chart.yaml", "k8s/a.yaml"},
		"[overlay]":           {"overlay/kustomization.yaml", "overlay/a.yaml"},
		"[k8s]":               {"k8s/a.yaml", "k8s/db/b.yml", "node_modules/x/a.yaml", ".github/a.yaml"},
		"[a.yaml b.yaml]":     {"a.yaml", "b.yaml"},
		"manifests in a, b; ": {"a/Chart.yaml", "b/Chart.yaml"},
		"in k8s/dev, k8s/prd": {"k8s/dev/a.yaml", "k8s/prd/a.yaml"},
		"found no chart":      {"notes.txt"},
	} {
		files := map[string]string{"compose.yaml": "services: {}\n"}
		for _, name := range names {
			files[name] = object
		}
		inDirectory(t, files)
		if found, err := FindManifests("."); !strings.Contains(fmt.Sprint(found, err), want) {
			t.Errorf("among %v: got %v, %v; want %s", names, found, err, want)
		}
	}
}
