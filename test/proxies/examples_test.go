//go:build linux

package proxies_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// trial is one disruption of one workload.
type trial struct {
	// name is that of the subtest, such as no-prestop-broken.
	name string
	// file is the manifest that is applied, and release is the one that a rollout goes to, if any.
	file, release string
	evicts        bool
	// rate is shared by all proxies and methods. It is 0 unless the example depends on it.
	rate float64
	// lag is how long every proxy keeps a pod after it is deleted or unready.
	lag time.Duration
}

// usualLag is the one that the examples were written for.
const usualLag = 2 * time.Second

// headerCommand finds the command that each example gives at its top.
var headerCommand = regexp.MustCompile(`(?m)^#   evenkeel drill (.*) --runtime process -f (\S+)(?: \\\n# +--to (\S+))?`)

// trialOf reads an example's command. It returns false unless that is a rollout or evict with a Service to load.
func trialOf(t *testing.T, name, path string) (trial, bool) {
	match := headerCommand.FindStringSubmatch(readFile(t, path))
	if match == nil {
		t.Fatalf("%s does not begin with its drill command", path)
	}
	args := strings.Fields(match[1])
	found := trial{name: name, evicts: args[0] == "evict", lag: usualLag}
	found.file = filepath.Join(testenv.Root(t), match[2])
	if match[3] != "" {
		found.release = filepath.Join(testenv.Root(t), match[3])
	}
	if i := slices.Index(args, "--rate"); i >= 0 {
		var err error
		found.rate, err = strconv.ParseFloat(args[i+1], 64)
		testenv.Must(t, err)
	}
	served := slices.ContainsFunc(readManifest(t, found.file).Documents, func(document manifest.Document) bool {
		_, is := document.Object.(*corev1.Service)
		return is
	})
	disrupts := found.evicts || args[0] == "rollout"
	return found, disrupts && served
}

// allTrials are the examples, broken and mended, and three trials that hold one failure for seconds.
func allTrials(t *testing.T) []trial {
	hangsUp, _ := trialOf(t, "hangs-up", "testdata/hangs-up.yaml")
	refuses, _ := trialOf(t, "refuses", "testdata/refuses.yaml")
	trials := []trial{hangsUp, refuses}
	for _, state := range []string{"broken", "mended"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(t), "examples", "*", "*", state+".yaml"))
		testenv.Must(t, err)
		for _, path := range paths {
			if found, fits := trialOf(t, filepath.Base(filepath.Dir(path))+"-"+state, path); fits {
				trials = append(trials, found)
			}
		}
	}
	// This lag outlasts the preStop sleep, so that the pods exit with requests in flight.
	late := trials[slices.IndexFunc(trials, func(tr trial) bool { return tr.name == "cut-in-flight-broken" })]
	late.name, late.lag = "cut-in-flight-late", 7*time.Second
	return append(trials, late)
}

func readManifest(t *testing.T, path string) *manifest.Set {
	t.Helper()
	set, err := manifest.Read([]string{path}, nil)
	testenv.Must(t, err)
	return set
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}
