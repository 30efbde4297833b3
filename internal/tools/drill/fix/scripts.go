package fix

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Scripts holds files that were read in running containers.
type Scripts map[scriptName]string

// scriptName has a file's name as the container's command gives it.
type scriptName struct{ container, name string }

// ReadScripts follows each container's command through its wrappers, and keeps the files that this takes.
// It leaves out a container with no command, whose image's entrypoint may have done set-up before the wrapper ran.
func ReadScripts(spec *corev1.PodSpec, read func(container, path string) (string, error)) Scripts {
	scripts := Scripts{}
	for c := range kube.Containers(spec) {
		if len(c.Command) == 0 {
			continue
		}
		command := append(append([]string{}, c.Command...), c.Args...)
		open := func(name string) (string, error) {
			// A bare program name is looked up in PATH, and is not the file of that name in the working directory.
			if name == command[0] && !strings.Contains(name, "/") {
				return "", errNotSeen(name)
			}
			file := name
			if !path.IsAbs(name) {
				file = path.Join(c.WorkingDir, name)
			}
			text, err := read(c.Name, file)
			if err == nil {
				scripts[scriptName{c.Name, name}] = text
			}
			return text, err
		}
		for range deepestWrapper {
			script, err := scriptOf(command, open)
			if err == nil {
				command, err = onlyCommand(script)
			}
			if err != nil {
				break
			}
		}
	}
	return scripts
}
