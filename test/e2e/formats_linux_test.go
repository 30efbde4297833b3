package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// Each testdata/format-N was written by the release that brought format N, and is never made again:
// a stopped cluster's directory, a backup of it, and the identities of its objects. Its keys guard nothing.
func TestEveryFormatStillOpens(t *testing.T) {
	t.Parallel()
	formats, _ := filepath.Glob("testdata/format-*")
	if len(formats) == 0 {
		t.Fatal("no fixture")
	}
	for _, format := range formats {
		t.Run(filepath.Base(format)+" directory", func(t *testing.T) {
			c := openFixture(t, format, func(c *testenv.Cluster) {
				unpack := exec.Command("sh", "-ec", `mkdir "$1"; tar -xzof "$2" -C "$1"`,
					"sh", c.DataDir, filepath.Join(format, "data-dir.tar.gz"))
				if out, err := unpack.CombinedOutput(); err != nil {
					t.Fatalf("%v: %s", err, out)
				}
			})
			pod := c.Kubectl(t, "get", "pods", "-o", "jsonpath={.items[0].metadata.name}")
			story := c.Kubectl(t, "get", "--raw", "/api/v1/namespaces/default/pods/"+pod+"/timeline")
			if !strings.Contains(story, `"SIGTERM"`) {
				t.Errorf("the pod's earlier stop is not in its timeline: %s", story)
			}
		})
		t.Run(filepath.Base(format)+" backup", func(t *testing.T) {
			openFixture(t, format, func(c *testenv.Cluster) {
				c.Evenkeel(t, "restore", filepath.Join(format, "backup.tar.gz"))
			})
		})
	}
}

func openFixture(t *testing.T, format string, fill func(*testenv.Cluster)) *testenv.Cluster {
	c := testenv.Start(t)
	c.Evenkeel(t, "down", "--purge")
	fill(c)
	keys := filepath.Join(c.DataDir, "pki", "keys.pem")
	before := readFile(t, keys)
	c.Up(t)

	identities := c.Kubectl(t, "get", "pvc,pv,secrets,sa,deploy,rs,pods,svc,pdb,crd,widgets,nodes", "-o",
		`jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.uid} {.metadata.creationTimestamp}{"\n"}{end}`)
	for line := range strings.Lines(string(readFile(t, filepath.Join(format, "identities.txt")))) {
		if !strings.Contains(identities, line) {
			t.Errorf("missing: %s", line)
		}
	}
	c.Kubectl(t, "get", "storageclass", "local-path") // built in since these formats were written
	if size := c.Kubectl(t, "get", "widget", "blue", "-o", "jsonpath={.spec.size}"); size != "3" {
		t.Errorf("the custom resource holds %q", size)
	}
	got := string(inPod(t, c, "deployment/web", "cat /data/entry; echo $PASSWORD"))
	if got != "kept\nonly-for-tests\n" {
		t.Errorf("the claim and the Secret hold %q", got)
	}
	if !bytes.Equal(readFile(t, keys), before) {
		t.Error("the keys were replaced")
	}
	changeEveryObject(t, c)
	return c
}

// changeEveryObject labels each object of each kind. Events are left out, since they may go at any time.
func changeEveryObject(t *testing.T, c *testenv.Cluster) {
	kinds := strings.Fields(c.Kubectl(t, "api-resources", "--verbs=list,patch", "-o", "name"))
	kinds = slices.DeleteFunc(kinds, func(kind string) bool { return strings.HasPrefix(kind, "events") })
	labelled := c.Kubectl(t, "label", strings.Join(kinds, ","), "--all", "--all-namespaces", "reopened=yes")
	if !strings.Contains(labelled, "node/node-1 labeled") {
		t.Errorf("not everything was labelled: %s", labelled)
	}
}

// testdata/format-1/statefulset.tar.gz is a backup of the StatefulSet db, whose claim holds a file.
func TestAStoredStatefulSetCanBeChangedAndIsNotRolled(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t)
	c.Evenkeel(t, "down", "--purge")
	c.Evenkeel(t, "restore", "testdata/format-1/statefulset.tar.gz")
	c.Up(t)
	changeEveryObject(t, c)
	c.Kubectl(t, "scale", "statefulset/db", "--replicas=2")
	c.Kubectl(t, "rollout", "status", "statefulset/db", "--timeout=2m")
	const storedRevision, storedPod = "db-696c48b677", "6da36c55-7bdc-4fdd-a54c-f225ea00e35b"
	for query, want := range map[string]string{
		"controllerrevisions {.items[*].metadata.name}": storedRevision,
		"pod/db-0 {.metadata.uid}":                      storedPod,
	} {
		object, field, _ := strings.Cut(query, " ")
		if got := c.Kubectl(t, "get", object, "-o", "jsonpath="+field); got != want {
			t.Errorf("%s is %s, want %s", query, got, want)
		}
	}
	if got := string(inPod(t, c, "db-0", "cat /data/entry")); got != "kept\n" {
		t.Errorf("the claim holds %q", got)
	}
	c.Kubectl(t, "delete", "statefulset/db", "--cascade=orphan", "--timeout=2m")
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return content
}
