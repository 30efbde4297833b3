// Package guide_test holds the manual to the product: it runs the guides, and follows every link.
package guide_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// step is a command of a console block, and the lines shown under it.
type step struct {
	command string
	shown   []string
}

var consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")

func stepsOf(page string) (steps []step) {
	for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[1]) {
			line = strings.TrimSuffix(line, "\n")
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, step{command: command})
			} else {
				last := &steps[len(steps)-1]
				last.shown = append(last.shown, line)
			}
		}
	}
	return steps
}

// holds reports whether the output has the shown lines in their order. A step that shows none must succeed.
func (s step) holds(output string, err error) bool {
	if len(s.shown) == 0 {
		return err == nil
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(s.shown, "\n")), "…", ".*")
	return regexp.MustCompile("(?m)^" + strings.ReplaceAll(pattern, "\n", "$(?s:.*)^") + "$").MatchString(output)
}

func TestGuides(t *testing.T) {
	for page, programs := range map[string][]string{
		"tour.md": nil, "ci.md": {"helm"}, "restarts.md": nil, "server.md": {"curl"},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			for _, program := range programs {
				testenv.Need(t, program)
			}
			followGuide(t, page)
		})
	}
}

// followGuide runs a page's console blocks in a directory that has the examples, and takes the files they write.
func followGuide(t *testing.T, page string) {
	root, home := testenv.Root(t), t.TempDir()
	testenv.Must(t, os.Symlink(testenv.Binary(t), filepath.Join(home, "evenkeel")))
	testenv.Must(t, os.Symlink(filepath.Join(root, "examples"), filepath.Join(home, "examples")))
	env := append(os.Environ(), "PATH="+home+":"+os.Getenv("PATH"),
		"KUBECACHEDIR="+t.TempDir(), "EVENKEEL_IMAGE_DIR="+t.TempDir(),
		"EVENKEEL_DATA_DIR="+filepath.Join(home, "data"))
	dir := home
	var upFlags string
	if page == "server.md" {
		upFlags = standInForTheInternet(t, home)
		env = append(env, "CURL_HOME="+home)
	}
	run := func(line string) (string, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 3*testenv.Patience)
		defer cancel()
		command := exec.CommandContext(ctx, "bash", "-c", line)
		command.Dir, command.Env = dir, env
		output, err := command.CombinedOutput()
		return string(output), err
	}
	t.Cleanup(func() { _, _ = run("evenkeel down --now --purge") })

	steps := stepsOf(read(t, filepath.Join(root, "docs", "guides", page)))
	if len(steps) == 0 {
		t.Fatal("the guide has no commands")
	}
	for _, s := range steps {
		if strings.HasPrefix(s.command, "export EVENKEEL_DATA_DIR=") { // env has done that
			continue
		}
		if below, isChange := strings.CutPrefix(s.command, "cd "); isChange {
			dir = filepath.Join(dir, below)
			continue
		}
		if line, inBackground := strings.CutSuffix(s.command, " &"); inBackground {
			command := exec.CommandContext(t.Context(), "bash", "-c", "exec "+line)
			command.Dir, command.Env = dir, env
			testenv.Must(t, command.Start())
			t.Cleanup(func() { _ = command.Wait() }) // the end of the test has killed it
			continue
		}
		if strings.HasPrefix(s.command, "evenkeel up ") {
			s.command += upFlags
		}
		output, err := run(s.command)
		// On a busy machine a drill declines to judge, and a pod may be between two states.
		for try := 1; try < 4 && !s.holds(output, err) && changesNothing.MatchString(s.command); try++ {
			output, err = run(s.command)
		}
		if !s.holds(output, err) {
			t.Fatalf("$ %s\nended with %v and printed\n%s\nbut the guide shows\n%s",
				s.command, err, output, strings.Join(s.shown, "\n"))
		}
	}
}

var changesNothing = regexp.MustCompile(`(^|\| )evenkeel (drill|why|status|kubectl get)\b`)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}
