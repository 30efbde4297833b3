//go:build linux

// Package ci runs the steps of the GitHub Action and the GitLab job, as their runners would.
package ci

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// workspace is a job's checkout. Its bin comes first in PATH.
type workspace struct {
	t   *testing.T
	dir string
	env []string
}

func newWorkspace(t *testing.T) *workspace {
	t.Parallel()
	w := &workspace{t: t, dir: t.TempDir()}
	w.env = append(os.Environ(), "PATH="+w.path("bin")+":"+os.Getenv("PATH"))
	return w
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) write(name, text string) {
	testenv.Must(w.t, os.MkdirAll(filepath.Dir(w.path(name)), 0o700))
	testenv.Must(w.t, os.WriteFile(w.path(name), []byte(text), 0o700))
}

func (w *workspace) read(name string) string {
	text, _ := os.ReadFile(w.path(name)) // a missing file fails the caller's check of its text
	return string(text)
}

func (w *workspace) run(argv ...string) (output string, code int) {
	command := exec.CommandContext(w.t.Context(), argv[0], argv[1:]...)
	command.Dir, command.Env = w.dir, w.env
	printed, err := command.CombinedOutput()
	if command.ProcessState == nil {
		w.t.Fatal(err)
	}
	return string(printed), command.ProcessState.ExitCode()
}

func (w *workspace) want(what, text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// untilJudged repeats a job whose drill declined to judge, as it may on a busy machine.
func untilJudged(job func() (string, int)) (output string, code int) {
	for range 3 {
		if output, code = job(); code != 2 {
			break
		}
	}
	return output, code
}

func readYAML[T any](t *testing.T, name string) (value T) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), name))
	testenv.Must(t, err)
	testenv.Must(t, yaml.Unmarshal(text, &value))
	return value
}

type action struct {
	Inputs map[string]struct{ Default string }
	Runs   struct {
		Steps []struct {
			Run string
			Env map[string]string
		}
	}
}

var inputExpression = regexp.MustCompile(`^\$\{\{ inputs\.([\w-]+) \}\}$`)

// runAction runs the action's script with the inputs and their defaults. The step's files are summary and output.
func (w *workspace) runAction(inputs map[string]string) (output string, code int) {
	definition := readYAML[action](w.t, "action.yml")
	w.write("summary", "")
	w.write("output", "")
	w.env = append(w.env, "GITHUB_ACTION_PATH="+testenv.Root(w.t), "RUNNER_TEMP="+w.dir,
		"GITHUB_STEP_SUMMARY="+w.path("summary"), "GITHUB_OUTPUT="+w.path("output"))
	var script string
	for _, step := range definition.Runs.Steps {
		script += step.Run
		for variable, expression := range step.Env {
			name := inputExpression.FindStringSubmatch(expression)[1]
			w.env = append(w.env, variable+"="+cmp.Or(inputs[name], definition.Inputs[name].Default))
		}
	}
	if strings.Contains(script, "${{") {
		w.t.Errorf("an expression is spliced into %s", script)
	}
	// The test is not to ask this machine's systemd for a scope.
	w.write("bin/systemctl", "#!/bin/sh\nexit 1\n")
	return w.run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
}

func TestActionFailsAChartThatLosesRequests(t *testing.T) {
	testenv.Need(t, "helm")
	testenv.NeedRoot(t)
	w := newWorkspace(t)
	testenv.Must(t, os.CopyFS(w.path("chart"), os.DirFS(filepath.Join(testenv.Root(t), "examples", "chart"))))
	w.write("evenkeel.yaml", "manifests: [chart]\nruntime: process\nscenarios: [rollout]\nrate: 40\n")
	output, code := untilJudged(func() (string, int) {
		return w.runAction(map[string]string{"binary": testenv.Binary(t)})
	})
	if code != 1 {
		t.Fatalf("exit status %d:\n%s", code, output)
	}
	w.want("the summary", w.read("summary"),
		"## evenkeel lint\n", "**no-prestop-delay**", "## evenkeel drill: failed\n", "**stopped-while-routed**")
	w.want("the output", w.read("output"), "verdict=failed\n")
	_, reports, _ := strings.Cut(strings.TrimSpace(w.read("output")), "reports="+w.dir)
	w.want("drill.xml", w.read(reports+"/drill.xml"), "<failure")
	w.want("lint.sarif", w.read(reports+"/lint.sarif"), `"ruleId": "no-prestop-delay"`)
}

// recorder stands in for evenkeel. It writes its arguments and environment to files, and exits as it is told.
const recorder = `#!/bin/sh
printf '%s\n' "$@" >"$1.arguments"
env >"$1.environment"
case " $* " in *" --help "*) exit 0 ;; esac
for argument; do
  case $argument in --report=*) echo report >"${argument#--report=}" ;; esac
done
exit "$(cat "$1.status" 2>/dev/null || echo 0)"
`

// resettingSudo treats the environment as sudo does by default.
const resettingSudo = `#!/bin/sh
reset=-i
while case $1 in --preserve-env) reset= ;; -*) ;; *) false ;; esac; do shift; done
exec env $reset PATH=/usr/bin:/bin HOME=/root UNDER_SUDO=yes "$@"
`

func TestActionKeepsTheLoginAndTheEnvironmentUnderSudo(t *testing.T) {
	w := newWorkspace(t)
	w.write("bin/evenkeel", recorder)
	w.write("bin/sudo", resettingSudo)
	w.write("bin/id", "#!/bin/sh\necho 1001\n")
	w.env = append(w.env, "HOME=/home/runner", "DOCKER_CONFIG=", "HTTPS_PROXY=http://proxy.test:3128", "API_TOKEN=t")
	output, code := w.runAction(map[string]string{
		"binary": "evenkeel", "images": "a b.tar\n\n  *.tar\r\n", "drill-arguments": "--set=a=$(touch ran); b\n--fix",
	})
	if code != 0 {
		t.Fatalf("exit status %d:\n%s", code, output)
	}
	w.want("drill's environment", w.read("drill.environment"), "UNDER_SUDO=yes", "API_TOKEN=t",
		"DOCKER_CONFIG=/home/runner/.docker\n", "HTTPS_PROXY=http://proxy.test:3128", "PATH="+w.path("bin"))
	w.want("drill's arguments", w.read("drill.arguments"),
		"\n--image=a b.tar\n--image=*.tar\n--set=a=$(touch ran); b\n--fix\n")
}

func TestActionPassesOnlyIfBothPass(t *testing.T) {
	for name, tt := range map[string]struct {
		lint, drill, arguments, output string
		code                           int
	}{
		"both pass":                {"0", "0", "", "verdict=passed", 0},
		"lint fails":               {"1", "0", "", "verdict=failed", 1},
		"drill cannot tell":        {"0", "2", "", "verdict=inconclusive", 2},
		"drill is killed":          {"0", "137", "", "verdict=inconclusive", 2},
		"a failure is a fact":      {"2", "1", "", "verdict=failed", 1},
		"drill judged nothing":     {"0", "0", "--help", "verdict=inconclusive", 2},
		"a written fix is no pass": {"0", "0", "--write", "", 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.write("bin/evenkeel", recorder)
			w.write("bin/sudo", resettingSudo)
			w.write("lint.status", tt.lint)
			w.write("drill.status", tt.drill)
			output, code := w.runAction(map[string]string{"binary": "evenkeel", "drill-arguments": tt.arguments})
			if code != tt.code {
				t.Errorf("exit status %d, want %d:\n%s", code, tt.code, output)
			}
			w.want("the output", w.read("output"), tt.output)
		})
	}
}
