// Package differential sends the same objects to evenkeel and to real
// Kubernetes, as dry runs, and compares acceptance, defaults and the fields
// named in errors. docs/contributing/parity.md says how to run it.
package differential

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const (
	referenceVariable = "EVENKEEL_REFERENCE_KUBECONFIG"
	recording         = "testdata/kubernetes-1.34.txt"
)

var (
	cases    = flag.Int("cases", 1500, "how many random objects to send to the reference")
	record   = flag.Bool("record", false, "write the reference's verdicts to "+recording)
	corpus   = flag.String("corpus", "../../examples", "a directory of manifests, each of whose files is compared")
	messages = flag.Bool("messages", false, "also require the same words in refusals")
	cluster  = testenv.Shared("--runtime", "process", "--allow-egress=false")
)

func TestMain(m *testing.M) { testenv.Main(m, cluster) }

func local(t *testing.T) server {
	return connect(t, cluster.Get(t).Config)
}

// reference is the running Kubernetes that the environment names, if it names one.
func reference(t *testing.T) (kubernetes server, live bool) {
	kubeconfig := os.Getenv(referenceVariable)
	if kubeconfig == "" {
		return server{}, false
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testenv.Must(t, err)
	return connect(t, config), true
}

// eachCase calls try with the first n random objects.
func eachCase(t *testing.T, n int, try func(number int, name string, obj object)) {
	set, err := manifest.Read([]string{"testdata/seeds.yaml"}, nil)
	testenv.Must(t, err)
	var seeds [][]byte
	for _, doc := range set.Documents {
		seeds = append(seeds, doc.JSON)
	}
	for number := range n {
		obj, changes, err := generate(seeds, number)
		testenv.Must(t, err)
		try(number, fmt.Sprintf("case %d, %s with %s",
			number, set.Documents[number%len(seeds)].Name(), strings.Join(changes, "; ")), obj)
	}
}

func compare(t *testing.T, name string, want, got answer) {
	t.Helper()
	otherWords := *messages && want.Code == 422 && !cmp.Equal(want.Messages, got.Messages)
	if want.verdict() != got.verdict() || otherWords {
		t.Errorf("%s (-Kubernetes +evenkeel):\n%s", name, describeDifference(want, got))
	}
}

func describeDifference(want, got answer) string {
	if want.Code == 0 && got.Code == 0 {
		return cmp.Diff(want.Stored, got.Stored)
	}
	return fmt.Sprintf("- %d %s\n+ %d %s",
		want.Code, strings.Join(want.Messages, "\n-     "), got.Code, strings.Join(got.Messages, "\n+     "))
}

func TestRandomObjectsAgreeWithKubernetes(t *testing.T) {
	if kubernetes, live := reference(t); live {
		compareRandomObjects(t, kubernetes, local(t))
		return
	}
	text, err := os.ReadFile(recording)
	testenv.Must(t, err)
	verdicts := strings.Split(strings.TrimSpace(string(text)), "\n")
	evenkeel := local(t)
	eachCase(t, len(verdicts), func(number int, name string, obj object) {
		if got := evenkeel.dryRun(t, obj); got.verdict() != verdicts[number] {
			t.Errorf("%s:\nKubernetes: %s\nevenkeel:   %s %q", name, verdicts[number], got.verdict(), got.Messages)
		}
	})
}

func compareRandomObjects(t *testing.T, kubernetes, evenkeel server) {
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
		testenv.Must(t, os.WriteFile(recording, []byte(verdicts.String()), 0o644))
	}
}
