package lint

import (
	"path"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

var shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}

// scriptOf returns the script of a command line such as sh -ec SCRIPT.
func scriptOf(argv []string) (shell, script string, ok bool) {
	if len(argv) > 0 && slices.Contains([]string{"env", "busybox"}, path.Base(argv[0])) {
		argv = argv[1:]
	}
	if len(argv) == 0 || !slices.Contains(shells, path.Base(argv[0])) {
		return "", "", false
	}
	takesScript := false
	for _, argument := range argv[1:] {
		switch {
		case strings.HasPrefix(argument, "--"), argument == "pipefail":
		case strings.HasPrefix(argument, "-"):
			takesScript = takesScript || strings.Contains(argument, "c")
		default:
			return path.Base(argv[0]), argument, takesScript
		}
	}
	return "", "", false
}

// step is one simple command of a script.
type step struct {
	words       []string
	background  bool
	nested      bool // in a loop, a branch, a function or a subshell
	fallback    bool // after ||
	piped       bool // on either side of |
	substituted bool // in $(...)
}

func (s step) program() string { return path.Base(s.words[0]) }

// longestScript bounds the parser's recursion.
const longestScript = 32 << 10

// stepsOf lists the simple commands of a command line, or of the script in it, in the order that they run.
// A script that cannot be parsed has none.
func stepsOf(argv []string) []step {
	_, script, ok := scriptOf(argv)
	if !ok && len(argv) > 0 {
		return []step{{words: argv}}
	}
	if len(script) > longestScript {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	return appendSteps(nil, script, file, step{})
}

var unquote = strings.NewReplacer(`"`, "", `'`, "")

// appendSteps adds the commands in a node of a script's syntax tree. They inherit the flags of around.
func appendSteps(steps []step, script string, node syntax.Node, around step) []step {
	source := func(n syntax.Node) string { return unquote.Replace(script[n.Pos().Offset():n.End().Offset()]) }
	var words []string
	switch n := node.(type) {
	case *syntax.CallExpr:
		for _, word := range n.Args {
			words = append(words, source(word))
		}
	case *syntax.DeclClause, *syntax.TestClause, *syntax.ArithmCmd, *syntax.LetClause:
		words = strings.Fields(source(n))
	case *syntax.Stmt:
		around.background = around.background || n.Background
	case *syntax.CmdSubst, *syntax.ProcSubst:
		around.substituted = true
	case *syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.CaseClause, *syntax.FuncDecl,
		*syntax.Subshell:
		around.nested = true
	case *syntax.BinaryCmd:
		around.piped = around.piped || n.Op == syntax.Pipe || n.Op == syntax.PipeAll
		steps = appendSteps(steps, script, n.X, around)
		around.fallback = around.fallback || n.Op == syntax.OrStmt
		return appendSteps(steps, script, n.Y, around)
	}
	syntax.Walk(node, func(child syntax.Node) bool {
		if child != nil && child != node {
			steps = appendSteps(steps, script, child, around)
		}
		return child == node
	})
	if len(words) == 0 {
		return steps
	}
	around.words = words
	return append(steps, around)
}

// sleepOf is the length of a sleep command in whole seconds.
func sleepOf(s step) (seconds int, ok bool) {
	if s.program() != "sleep" || len(s.words) < 2 {
		return 0, false
	}
	length, err := time.ParseDuration(s.words[1])
	if err != nil {
		length, err = time.ParseDuration(s.words[1] + "s")
	}
	return int(length / time.Second), err == nil && length >= 0
}

// delay is how long a hook takes, as far as its text shows.
type delay struct {
	// certain counts the sleeps that nothing can skip or cut short, and likely those up to the first branch.
	certain, likely int
	// exact is set if the hook does nothing else that takes time.
	exact bool
}

func delayOf(argv []string) delay {
	steps := stepsOf(argv)
	d := delay{exact: len(steps) > 0}
	for _, s := range steps {
		if s.nested || s.fallback || s.words[0] == "exit" {
			d.exact = false
			break
		}
		if seconds, ok := sleepOf(s); ok && !s.background {
			d.likely += seconds
		} else if !slices.Contains([]string{"echo", "date", "true", "set"}, s.program()) {
			d.exact = false
		}
		if d.exact {
			d.certain = d.likely
		}
	}
	return d
}
