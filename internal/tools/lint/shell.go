package lint

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

var shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}

// scriptOf returns the script of a command line such as sh -ec SCRIPT.
func scriptOf(argv []string) (shell, script string, ok bool) {
	if len(argv) > 0 && (path.Base(argv[0]) == "env" || path.Base(argv[0]) == "busybox") {
		argv = argv[1:]
	}
	if len(argv) == 0 || !slices.Contains(shells, path.Base(argv[0])) {
		return "", "", false
	}
	takesScript := false
	for _, argument := range argv[1:] {
		switch {
		case strings.HasPrefix(argument, "-"):
			takesScript = takesScript || !strings.HasPrefix(argument, "--") && strings.Contains(argument, "c")
		case argument != "pipefail":
			return path.Base(argv[0]), argument, takesScript
		}
	}
	return "", "", false
}

// step is one simple command of a script.
type step struct {
	words []string
	then  string // the operator after it, such as ";", "&&" or "&"
}

func (s step) program() string { return path.Base(s.words[0]) }

var (
	shellToken = regexp.MustCompile(
		`#[^\n]*|\\\n|&&|\|\||[;&|\n()]|(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\[^\n]|[<>]&|&>|[^\s;&|()'"\\])+`)
	assignment = regexp.MustCompile(`^\w+=`)
	unquote    = strings.NewReplacer(`"`, "", `'`, "")
)

// stepsOf splits a command line, or the script in it, into simple commands.
// It knows quotes and operators, which is enough for a guess at what runs.
func stepsOf(argv []string) []step {
	_, script, ok := scriptOf(argv)
	if !ok && len(argv) > 0 {
		return []step{{words: argv}}
	}
	var steps []step
	var words []string
	for _, token := range append(shellToken.FindAllString(withoutDocuments(script), -1), ";") {
		switch {
		case token[0] == '#' || token == "\\\n" || len(words) == 0 && assignment.MatchString(token):
		case !slices.Contains([]string{"&&", "||", ";", "&", "|", "\n", "(", ")"}, token):
			words = append(words, unquote.Replace(token))
		case len(words) > 0:
			steps, words = append(steps, step{words, strings.Replace(token, "\n", ";", 1)}), nil
		}
	}
	return steps
}

var hereDocument = regexp.MustCompile(`(?:^|[^<])<<-?\s*['"\\]?([A-Za-z_]\w*)`)

// withoutDocuments drops the text of here-documents, which the script itself does not run.
func withoutDocuments(script string) string {
	var kept strings.Builder
	end := ""
	for line := range strings.Lines(script) {
		if end == "" {
			kept.WriteString(line)
			if match := hereDocument.FindStringSubmatch(line); match != nil {
				end = match[1]
			}
		} else if strings.TrimSpace(line) == end {
			end = ""
		}
	}
	return kept.String()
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
	d := delay{exact: true}
	for _, s := range stepsOf(argv) {
		if slices.Contains([]string{"if", "while", "until", "for", "case", "exit"}, s.words[0]) || s.then == ")" {
			d.exact = false
			break
		}
		if seconds, ok := sleepOf(s); ok && s.then != "&" {
			if d.likely += seconds; d.exact {
				d.certain += seconds
			}
		} else if !slices.Contains([]string{"echo", "date", "true", "set"}, s.program()) {
			d.exact = false
		}
		if s.then == "||" {
			d.exact = false
			break
		}
	}
	return d
}
