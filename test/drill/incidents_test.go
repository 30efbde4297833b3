//go:build linux

package drill_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

type ids = []diagnose.ID

// incident is what drill must say of a broken example.
type incident struct {
	causes ids
	// besides may be named too: they follow from the fault, or show only with unlucky timing.
	besides ids
	needs   []string
	// localOnly is set if the reference cluster cannot show the fault.
	localOnly bool
	// needsSpareCPU is set if a busy machine has the same effect as the fault, so that drill cannot tell them apart.
	needsSpareCPU bool
}

// A pod that stops while it is routed to may also catch a request on its way.
var caught = ids{diagnose.CutInFlight, diagnose.KeepAliveClosed}

// With no pod ready, the last ones are routed to until they stop (EP-4).
var stranded = append(ids{diagnose.StoppedWhileRouted}, caught...)

var incidents = map[string]incident{
	"incidents/no-readiness":      {causes: ids{diagnose.NotReadyWhenRouted}},
	"incidents/early-readiness":   {causes: ids{diagnose.NotReadyWhenRouted}},
	"incidents/no-prestop":        {causes: ids{diagnose.StoppedWhileRouted}, besides: caught},
	"incidents/cut-in-flight":     {causes: ids{diagnose.CutInFlight}, besides: caught},
	"incidents/keepalive-closed":  {causes: ids{diagnose.KeepAliveClosed}, besides: caught},
	"incidents/shell-as-pid-1":    {causes: ids{diagnose.SignalNotForwarded, diagnose.SignalIgnored}},
	"incidents/short-grace":       {causes: ids{diagnose.GraceTooShort}},
	"incidents/failing-prestop":   {causes: ids{diagnose.PreStopFailed, diagnose.StoppedWhileRouted}, besides: caught},
	"incidents/no-budget":         {causes: ids{diagnose.NoReadyPods}, besides: stranded},
	"incidents/blocking-budget":   {causes: ids{diagnose.EvictionBlocked}},
	"incidents/liveness-cascade":  {causes: ids{diagnose.LivenessCascade}, besides: ids{diagnose.NoReadyPods}},
	"incidents/readiness-cascade": {causes: ids{diagnose.NoReadyPods}},
	"incidents/tight-liveness":    {causes: ids{diagnose.LivenessTooTight}},
	"incidents/unnoticed-hang":    {causes: ids{diagnose.HangUnnoticed}},
	"incidents/slow-start":        {causes: ids{diagnose.KilledDuringStartup}},
	"incidents/starved-start":     {causes: ids{diagnose.KilledDuringStartup}},
	"incidents/max-unavailable":   {causes: ids{diagnose.NoReadyPods}, besides: stranded},
	"incidents/deaf-worker":       {causes: ids{diagnose.SignalIgnored}},

	"incidents/sidecar-exits-first": {causes: ids{diagnose.SiblingExitedFirst}},
	"incidents/start-script":        {causes: ids{diagnose.SignalNotForwarded}, localOnly: true},
	"incidents/too-few-pods":        {causes: ids{diagnose.CapacityLost}, needsSpareCPU: true},
	"incidents/breaking-migration":  {causes: ids{diagnose.OldVersionBroken}, besides: ids{diagnose.RollbackBroken}},
	"incidents/missing-setting":     {causes: ids{diagnose.NewVersionBroken}, besides: ids{diagnose.NeverReady}},
	"incidents/shared-configmap":    {causes: ids{diagnose.RollbackBroken}, besides: ids{diagnose.Crashed}},
	"incidents/attached-volume":     {causes: ids{diagnose.VolumeBlocksRollout}, localOnly: true},
	"incidents/slow-database":       {causes: ids{diagnose.LivenessCascade}, besides: ids{diagnose.NoReadyPods}},

	"servers/nginx":  {causes: ids{diagnose.StoppedWhileRouted}, besides: caught, needs: []string{"nginx", "runc"}},
	"servers/python": {causes: ids{diagnose.SignalIgnored}, needs: []string{"/usr/bin/python3"}},
	"servers/node":   {causes: ids{diagnose.CutInFlight}, besides: caught, needs: []string{"/usr/bin/node"}},
	"servers/postgres": {
		causes:  ids{diagnose.StoppedWhileRouted, diagnose.LivenessCascade},
		besides: append(ids{diagnose.NoReadyPods}, caught...), needs: []string{"/usr/bin/python3", "pg_ctlcluster"},
	},
}

// headerCommand finds the command that each example gives at its top.
var headerCommand = regexp.MustCompile(`(?m)^#   evenkeel drill (.*) --runtime process -f (\S+)(?: \\\n# +--to (\S+))?`)

// header returns the file that an example's command drills, and its other arguments.
func header(t *testing.T, path string) (file string, args []string) {
	t.Helper()
	match := headerCommand.FindStringSubmatch(readFile(t, path))
	args = strings.Fields(match[1])
	if release := match[3]; release != "" {
		args = append(args, "--to", filepath.Join(testenv.Root(t), release))
	}
	return filepath.Join(testenv.Root(t), match[2]), args
}

func drillExample(t *testing.T, want incident, path string, args ...string) result {
	t.Helper()
	for _, program := range want.needs {
		testenv.Need(t, program)
	}
	if slices.Contains(want.needs, "nginx") {
		if os.Geteuid() != 0 {
			testenv.Missing(t, "root, to clear away an image's files")
		}
		args = append(args, "--runtime=oci", "--image", testimage.Archive(t, testimage.NginxName, testimage.Nginx(t)))
	}
	return drillFile(t, path, args...)
}

// TestExamples drills each example once. With -count=10 it shows that the verdicts are steady.
func TestExamples(t *testing.T) {
	together(t, func(g *group) {
		paths, err := filepath.Glob(example(t, "*", "*", "broken.yaml"))
		if err != nil || len(paths) != len(incidents) {
			t.Fatalf("found %d examples for %d incidents: %v", len(paths), len(incidents), err)
		}
		for name, want := range incidents {
			g.run(filepath.Base(name)+"-mended", func(t *testing.T) {
				path, args := header(t, example(t, name, "mended.yaml"))
				drillExample(t, want, path, args...).mustPass(t)
			})
			g.run(filepath.Base(name)+"-broken", func(t *testing.T) {
				path, args := header(t, example(t, name, "broken.yaml"))
				r := drillExample(t, want, path, args...)
				for retries := 3; retries > 0 && want.needsSpareCPU && tooBusy.MatchString(r.stdout); retries-- {
					t.Log("the machine was busy for part of the drill; trying again")
					r = drillExample(t, want, path, args...)
				}
				r.mustName(t, want)
			})
		}
	})
}

func (r result) mustName(t *testing.T, want incident) {
	t.Helper()
	named := slices.DeleteFunc(r.causes(), func(id diagnose.ID) bool {
		return slices.Contains(want.besides, id) && !slices.Contains(want.causes, id)
	})
	if !slices.Equal(named, slices.Sorted(slices.Values(want.causes))) || r.Passed || r.code != 1 {
		t.Fatalf("want %v, got %s", want.causes, r)
	}
}
