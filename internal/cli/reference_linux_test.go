package cli

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var update = flag.Bool("update", false, "write the commands' help to docs/reference/commands.md")

const referencePath = "../../docs/reference/commands.md"

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(text)
}

// visibleCommands lists the commands below cmd that help shows.
func visibleCommands(cmd *cobra.Command) (all []*cobra.Command) {
	for _, child := range cmd.Commands() {
		if !child.Hidden {
			all = append(append(all, child), visibleCommands(child)...)
		}
	}
	return all
}

func TestReferenceMatchesHelp(t *testing.T) {
	current := readText(t, referencePath)
	head, _, _ := strings.Cut(current, "-->\n")
	page := head + "-->\n"
	for _, cmd := range visibleCommands(newRoot()) {
		if cmd.HasSubCommands() {
			continue
		}
		text := cmd.Long
		if text == "" {
			text = cmd.Short + "."
		}
		page += fmt.Sprintf("\n## %s\n\n```text\n%s\n\n%s\n\nExamples:\n%s\n",
			cmd.CommandPath(), cmd.UseLine(), text, cmd.Example)
		if cmd.HasAvailableFlags() {
			page += "\nFlags:\n" + cmd.Flags().FlagUsages()
		}
		page += "```\n"
	}
	if *update {
		testkit.Must(t, os.WriteFile(referencePath, []byte(page), 0o644))
	} else if page != current {
		t.Error(referencePath, "differs from the help; run `go test ./internal/cli -run Reference -update`")
	}
}

func TestReferenceNamesEveryVariable(t *testing.T) {
	internal := map[string]bool{"EVENKEEL_KEEPER": true}
	page, read := readText(t, referencePath), map[string]bool{}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") && !strings.Contains(path, "test") {
			for _, match := range regexp.MustCompile(`"(EVENKEEL_[A-Z_]+)"`).
				FindAllStringSubmatch(readText(t, path), -1) {
				read[match[1]] = true
			}
		}
		return err
	})
	testkit.Must(t, err)
	for name := range read {
		if !internal[name] && !strings.Contains(page, "| `"+name+"`") {
			t.Errorf("docs/reference/commands.md does not list %s", name)
		}
	}
	for _, name := range regexp.MustCompile(`EVENKEEL_[A-Z_]+`).FindAllString(page, -1) {
		if !read[name] {
			t.Errorf("docs/reference/commands.md lists %s, which nothing reads", name)
		}
	}
}

// invocation matches a command line of evenkeel up to a pipe, a redirection or a comment.
var invocation = regexp.MustCompile(`(?m)(?:^ *|[|(] ?|sudo |run: )evenkeel ([a-z][^|>#)\\\n]*)`)

// commandsIn checks that the commands in a text exist and have the flags given, and returns them.
func commandsIn(t *testing.T, where, text string) map[string]bool {
	t.Helper()
	used := map[string]bool{}
	for _, match := range invocation.FindAllStringSubmatch(text, -1) {
		cmd, args, err := newRoot().Find(strings.Fields(match[1]))
		if err == nil && !cmd.DisableFlagParsing {
			cmd.InitDefaultHelpFlag()
			err = cmd.ParseFlags(withoutLocalPrograms(args))
		}
		if err != nil {
			t.Errorf("%s: evenkeel %s: %v", where, match[1], err)
			continue
		}
		for ; cmd != nil; cmd = cmd.Parent() {
			used[cmd.CommandPath()] = true
		}
	}
	return used
}

// withoutLocalPrograms drops the programs of --local, which would have to exist.
func withoutLocalPrograms(args []string) []string {
	for i := 1; i < len(args); i++ {
		if args[i-1] == "--local" {
			args[i], _, _ = strings.Cut(args[i], "=")
		}
	}
	return args
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	root := newRoot()
	for _, cmd := range append(visibleCommands(root), root) {
		if path := cmd.CommandPath(); !commandsIn(t, path+" --help", cmd.Example)[path] {
			t.Errorf("%s --help has no example of the command", path)
		}
	}
}

func TestCommandsInTheDocsParse(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*/*.md")
	for _, page := range pages {
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readText(t, page), -1) {
			commandsIn(t, page, block[1])
		}
	}
	used := commandsIn(t, "the GitLab job", readText(t, "../../packaging/gitlab-ci.yaml"))
	if !used["evenkeel lint"] || !used["evenkeel drill"] {
		t.Errorf("the GitLab job should run lint and drill, and runs %v", used)
	}
}
