package fix

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// runChildDirectly replaces a wrapper, such as npm or a start script, with the command that it starts. A drill
// could pass without a migration or a variable that production needs, so the wrapper must be seen to do nothing else.
func (f *fixer) runChildDirectly() error {
	child := f.unsignalledChild()
	if child == nil {
		return nil
	}
	if err := f.checkWrapper(child); err != nil {
		f.withhold("The command was not changed, because %v. Start the server with exec as the last step of the "+
			"script or, if no other step is needed, make the server's own command the container's command.", err)
		return nil
	}
	var words []string
	for _, word := range child.Command {
		words = append(words, fmt.Sprintf("%q", word))
	}
	command := "[" + strings.Join(words, ", ") + "]"
	return f.patchContainer("command: "+command+"\nargs: null\n",
		"the command "+command+", so that the server gets the stop signal")
}

func (f *fixer) unsignalledChild() *timeline.Child {
	for _, pod := range f.scenario.Pods {
		for _, record := range pod.Records {
			if record.Kind == timeline.ChildNotSignalled && record.Container == f.container.Name {
				return record.Child
			}
		}
	}
	return nil
}

const deepestWrapper = 4

// checkWrapper follows the container's command through each wrapper, down to the child.
func (f *fixer) checkWrapper(child *timeline.Child) error {
	command := slices.Concat(f.container.Command, f.container.Args)
	if released := f.released(); released != nil {
		spec, _ := kube.PodSpec(released.Typed())
		for c := range kube.Containers(spec) {
			if c.Name == f.container.Name && !slices.Equal(slices.Concat(c.Command, c.Args), command) {
				return errors.New("the release has another command")
			}
		}
	}
	if len(f.container.Command) == 0 {
		command = child.Parent
	}
	for range deepestWrapper {
		script, err := scriptOf(command, f.openScript)
		if err != nil {
			return err
		}
		command, err = onlyCommand(script)
		if err != nil {
			return err
		}
		if startedBy(child.Command, command) {
			return nil
		}
	}
	return errors.New("its wrappers are nested too deeply")
}

// startedBy allows for an interpreter, which puts itself in front of a program's command line.
func startedBy(process, command []string) bool {
	extra := len(process) - len(command)
	if extra != 0 && extra != 1 {
		return false
	}
	if extra == 1 && shell.MatchString(process[0]) {
		return false
	}
	return path.Base(process[extra]) == path.Base(command[0]) && slices.Equal(process[extra+1:], command[1:])
}

var (
	shell         = regexp.MustCompile(`^((/usr)?/bin/)?(ba|da|a)?sh$`)
	inlineFlag    = regexp.MustCompile(`^-[eux]*c$`)
	packageScript = regexp.MustCompile(`^(?:\S*/)?(?:npm|pnpm|yarn)(?: run| run-script)? ([\w:.-]+)$`)
	// withoutEffects matches the commands that a script can lose with no harm.
	withoutEffects = regexp.MustCompile(`^(set -[eux]+|wait( .*)?|echo( .*)?|trap exit( \d+)?( [A-Z0-9]+)+)$`)
)

// scriptOf returns the shell script that a wrapper's command runs, if open finds it.
func scriptOf(command []string, open func(name string) (string, error)) (string, error) {
	if len(command) == 0 {
		return "", errors.New("the image's entrypoint is not known")
	}
	if match := packageScript.FindStringSubmatch(strings.Join(command, " ")); match != nil {
		return scriptOfPackage(match[1], open)
	}
	if shell.MatchString(command[0]) && len(command) > 1 {
		if len(command) == 3 && inlineFlag.MatchString(command[1]) {
			return command[2], nil
		}
		command = command[1:]
	}
	return open(command[0])
}

func scriptOfPackage(name string, open func(name string) (string, error)) (string, error) {
	text, err := open("package.json")
	if err != nil {
		return "", err
	}
	var file struct{ Scripts map[string]string }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return "", fmt.Errorf("package.json cannot be read: %w", err)
	}
	if file.Scripts["pre"+name]+file.Scripts["post"+name] != "" {
		return "", fmt.Errorf("package.json has a pre%s or post%[1]s script", name)
	}
	return file.Scripts[name], nil
}

// onlyCommand returns the words of a script's one command. Whatever it does not recognise counts as set-up.
func onlyCommand(script string) ([]string, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "the script")
	if err != nil {
		return nil, err
	}
	var commands [][]string
	plain := true
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			if words := wordsOf(node); !withoutEffects.MatchString(strings.Join(words, " ")) {
				commands = append(commands, words)
			}
		case *syntax.ParamExp:
			plain = plain && node.Param != nil && node.Param.Value == "!" // as in `wait $!`
		case nil, *syntax.File, *syntax.Stmt, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			plain = false
		}
		return plain
	})
	if !plain || len(commands) != 1 {
		return nil, errors.New("the script does more than start one program")
	}
	if len(commands[0]) > 1 && commands[0][0] == "exec" {
		return commands[0][1:], nil
	}
	return commands[0], nil
}

// wordsOf returns the literal text of a command's words, without their quotes.
func wordsOf(call *syntax.CallExpr) (words []string) {
	for _, word := range call.Args {
		var text strings.Builder
		for node := range syntax.Preorder(word) {
			switch node := node.(type) {
			case *syntax.Lit:
				text.WriteString(node.Value)
			case *syntax.SglQuoted:
				text.WriteString(node.Value)
			}
		}
		words = append(words, text.String())
	}
	return words
}

// openScript reads a file that the container gets from a ConfigMap among the manifests, or was seen to have.
func (f *fixer) openScript(name string) (string, error) {
	file := name
	if !path.IsAbs(name) {
		file = path.Join(f.container.WorkingDir, name)
	}
	for _, mount := range f.container.VolumeMounts {
		key := mount.SubPath
		if path.Dir(file) == path.Clean(mount.MountPath) && key == "" {
			key = path.Base(file)
		} else if file != mount.MountPath {
			continue
		}
		if text, ok := f.configMapOf(mount.Name)[key]; ok {
			return text, nil
		}
	}
	if text, ok := f.facts.Scripts[scriptName{f.container.Name, name}]; ok {
		return text, nil
	}
	return "", errNotSeen(name)
}

func errNotSeen(name string) error {
	return fmt.Errorf("%s is not in the manifests and could not be read with head in the container, "+
		"so drill cannot see what else it does", path.Base(name))
}

// configMapOf returns the files of a volume that holds a whole ConfigMap.
func (f *fixer) configMapOf(volumeName string) map[string]string {
	for _, volume := range f.target.Template.Spec.Volumes {
		if volume.Name != volumeName || volume.ConfigMap == nil || len(volume.ConfigMap.Items) > 0 {
			continue
		}
		for i := range f.Files.Documents {
			configMap, is := f.Files.Documents[i].Defaulted().(*corev1.ConfigMap)
			if is && configMap.Name == volume.ConfigMap.Name && configMap.Namespace == f.target.Namespace {
				return configMap.Data
			}
		}
	}
	return nil
}
