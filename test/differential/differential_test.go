// Package differential sends the same objects to evenkeel and to real
// Kubernetes, as dry runs, and compares acceptance, defaults and the fields
// named in errors. docs/manifests.md says how to run it.
package differential

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testenv"
)

const (
	referenceVariable = "EVENKEEL_REFERENCE_KUBECONFIG"
	corpusVariable    = "EVENKEEL_CORPUS"
	recording         = "testdata/kubernetes-1.34.txt"
)

var (
	cases    = flag.Int("cases", 1500, "how many random objects to send to the reference")
	record   = flag.Bool("record", false, "write the reference's verdicts to "+recording)
	messages = flag.Bool("messages", false, "also require the same words in refusals")
	cluster  = testenv.Shared("--runtime", "process")
)

func TestMain(m *testing.M) { testenv.Main(m, cluster) }

func local(t *testing.T) server {
	return connect(t, cluster.Get(t).Config)
}

func reference(t *testing.T) server {
	kubeconfig := os.Getenv(referenceVariable)
	if kubeconfig == "" {
		t.Skipf("set %s to compare with a running Kubernetes", referenceVariable)
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return connect(t, config)
}

// eachCase calls try with the first n random objects.
func eachCase(t *testing.T, n int, try func(number int, name string, obj object)) {
	set, err := manifest.Read([]string{"testdata/seeds.yaml"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var seeds [][]byte
	for _, doc := range set.Documents {
		seeds = append(seeds, doc.JSON)
	}
	for number := range n {
		obj, changes, err := generate(seeds, number)
		if err != nil {
			t.Fatal(err)
		}
		try(number, fmt.Sprintf("case %d, %s with %s", number, set.Documents[number%len(seeds)].Name(), strings.Join(changes, "; ")), obj)
	}
}

func compare(t *testing.T, name string, want, got answer) {
	t.Helper()
	if want.verdict() != got.verdict() || *messages && want.Code == 422 && !cmp.Equal(want.Messages, got.Messages) {
		t.Errorf("%s (-Kubernetes +evenkeel):\n%s", name, describeDifference(want, got))
	}
}

func describeDifference(want, got answer) string {
	if want.Code == 0 && got.Code == 0 {
		return cmp.Diff(want.Stored, got.Stored)
	}
	return fmt.Sprintf("- %d %s\n+ %d %s", want.Code, strings.Join(want.Messages, "\n-     "), got.Code, strings.Join(got.Messages, "\n+     "))
}

func TestRandomObjectsAgreeWithTheRecording(t *testing.T) {
	text, err := os.ReadFile(recording)
	if err != nil {
		t.Fatal(err)
	}
	verdicts := strings.Split(strings.TrimSpace(string(text)), "\n")
	evenkeel := local(t)
	eachCase(t, len(verdicts), func(number int, name string, obj object) {
		if got := evenkeel.dryRun(t, obj); got.verdict() != verdicts[number] {
			t.Errorf("%s:\nKubernetes: %s\nevenkeel:   %s %q", name, verdicts[number], got.verdict(), got.Messages)
		}
	})
}

func TestRandomObjectsAgreeWithTheReference(t *testing.T) {
	kubernetes, evenkeel := reference(t), local(t)
	var verdicts strings.Builder
	accepted := 0
	eachCase(t, *cases, func(_ int, name string, obj object) {
		want := kubernetes.dryRun(t, obj)
		compare(t, name, want, evenkeel.dryRun(t, obj))
		fmt.Fprintln(&verdicts, want.verdict())
		if want.Code == 0 {
			accepted++
		}
	})
	t.Logf("Kubernetes accepted %d of %d objects", accepted, *cases)
	if *record {
		if err := os.WriteFile(recording, []byte(verdicts.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCorpusAgreesWithTheReference(t *testing.T) {
	corpus := os.Getenv(corpusVariable)
	if corpus == "" {
		t.Skipf("set %s to a directory of manifests", corpusVariable)
	}
	kubernetes, evenkeel := reference(t), local(t)
	files, objects, accepted := 0, 0, 0
	err := filepath.WalkDir(corpus, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) == ".md" {
			return err
		}
		files++
		set, err := manifest.Read([]string{path}, nil)
		if err != nil {
			t.Logf("not read in full: %v", err)
		}
		for _, doc := range set.Documents {
			var obj object
			if err := json.Unmarshal(doc.JSON, &obj); err != nil {
				return err
			}
			want, got := kubernetes.dryRun(t, obj), evenkeel.dryRun(t, obj)
			if want.Code == 0 || got.Code != want.Code {
				compare(t, doc.Where(), want, got)
			}
			if problems := doc.Validate(); len(problems) > 0 && want.Code == 0 {
				t.Errorf("Kubernetes accepts what the reader refuses: %v", problems)
			}
			if objects++; want.Code == 0 {
				accepted++
			}
		}
		return nil
	})
	if err != nil || objects == 0 {
		t.Fatalf("found %d objects in %s: %v", objects, corpus, err)
	}
	t.Logf("Kubernetes accepted %d of %d objects in %d files", accepted, objects, files)
}
