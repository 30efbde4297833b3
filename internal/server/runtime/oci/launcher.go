package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
)

const logFile = "launcher.log"

// Launcher is runc or crun.
type Launcher struct {
	Name, Path string
	// Version is the first line that it prints for --version.
	Version string
}

// FindLauncher returns the first of runc and crun that is on PATH and can work on this machine.
func FindLauncher() (Launcher, error) {
	var problems []string
	for _, name := range []string{"runc", "crun"} {
		launcher, err := tryLauncher(name)
		if err == nil {
			return launcher, nil
		}
		problems = append(problems, err.Error())
	}
	return Launcher{},
		fmt.Errorf("images need runc or crun: %s; install the package runc, "+
			"or run programs of the host with `--runtime process`",
			strings.Join(problems, ", and "))
}

func tryLauncher(name string) (Launcher, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return Launcher{}, errors.New(name + " is not on PATH")
	}
	// crun refuses a mix of v1 and v2. On v1 alone it reads a relative cgroup
	// path as absolute, which would put the container outside its limits.
	if name == "crun" && !isCgroup2("/sys/fs/cgroup") {
		return Launcher{}, errors.New("crun needs cgroup v2, which this machine does not use")
	}
	out, err := exec.Command(path, "--version").Output()
	if err != nil {
		return Launcher{}, fmt.Errorf("%s does not run (%w)", path, err)
	}
	version, _, _ := strings.Cut(string(out), "\n")
	return Launcher{name, path, version}, nil
}

func isCgroup2(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
}

// command keeps the launcher's state and log in the bundle: its standard error is the container's.
// The log's path is relative because crun takes a colon in it for a scheme.
func (l Launcher) command(plan driver.Plan) []string {
	command := []string{l.Path, "--root", filepath.Join(plan.Dir, "state"), "--log", logFile, "--log-format", "json"}
	if plan.Cgroup.OCIPath == "" {
		if l.Name == "crun" {
			command = append(command, "--cgroup-manager=disabled")
		} else {
			command = append(command, "--rootless=true") // which makes cgroups optional
		}
	}
	command = append(command, "run", "--detach", "--pid-file", driver.PIDFile)
	if plan.Spec.TTY {
		command = append(command, "--console-socket", driver.ConsoleSocket)
	}
	return append(command, plan.Spec.ID.String())
}

// messages returns the errors in a failed launcher's log, or else what it wrote to standard error.
func (l Launcher) messages(plan driver.Plan, stderr string) string {
	log, _ := os.ReadFile(filepath.Join(plan.Dir, logFile)) // it may have failed before opening one
	var messages []string
	for line := range bytes.Lines(log) {
		var entry struct{ Level, Msg string }
		if json.Unmarshal(line, &entry) == nil && slices.Contains([]string{"error", "fatal"}, entry.Level) {
			messages = append(messages, entry.Msg)
		}
	}
	if messages == nil {
		return stderr
	}
	return strings.Join(messages, "; ")
}

// explain drops runc's account of its own call stack, and adds the way out where the cause is known.
func explain(message, program string) string {
	for _, step := range []string{
		"runc run failed: ", "unable to start container process: ", "error during container init: ",
	} {
		message = strings.TrimPrefix(message, step)
	}
	// Tools match on runc's words, so crun's become them.
	if strings.HasPrefix(message, "executable file `") {
		message = fmt.Sprintf("exec: %q: executable file not found in $PATH", program)
		if strings.Contains(program, "/") {
			message = fmt.Sprintf("exec: %q: stat %s: no such file or directory", program, program)
		}
	} else if strings.HasPrefix(message, "open executable: ") {
		message = fmt.Sprintf("exec: %q: permission denied", program)
	}
	aboutProgram := strings.HasPrefix(message, "exec: ")
	switch {
	case aboutProgram && strings.Contains(message, "permission denied"):
		return message + "; the file must be executable by the container's user"
	case aboutProgram && strings.Contains(program, " "):
		return message + "; no shell splits a command, so give each word as an item of its own"
	case aboutProgram && strings.Contains(message, "not found"),
		aboutProgram && strings.Contains(message, "no such file"):
		return message + "; the image has no such program, so check the container's command"
	}
	return message
}
