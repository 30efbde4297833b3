package keeper

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

const (
	awaitIDsName = "evenkeel-userns"
	removeName   = "evenkeel-remove"
)

// IDRange is a run of subordinate user or group ids.
type IDRange struct{ First, Count int }

// SubordinateIDs returns the ids that the caller can map into a user namespace
// beside its own, or says why there are none.
func SubordinateIDs() (users, groups IDRange, err error) {
	for _, program := range []string{"newuidmap", "newgidmap"} {
		if _, err := exec.LookPath(program); err != nil {
			return users, groups, fmt.Errorf("%s is not on PATH; install the package uidmap (or shadow-utils)", program)
		}
	}
	uid := strconv.Itoa(os.Geteuid())
	name := userName(uid)
	for file, ids := range map[string]*IDRange{"/etc/subuid": &users, "/etc/subgid": &groups} {
		text, _ := os.ReadFile(file)
		*ids = findRange(string(text), name, uid)
		if ids.Count == 0 {
			return users, groups,
				fmt.Errorf("/etc/subuid or /etc/subgid has no range for %[1]s; "+
					"add one with `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 %[1]s`", name)
		}
	}
	return users, groups, nil
}

// userName does without os/user, which may bring in cgo.
func userName(uid string) string {
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == uid {
			return fields[0]
		}
	}
	return cmp.Or(os.Getenv("USER"), uid)
}

func findRange(text, name, uid string) IDRange {
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if isOurs := fields[0] == name || fields[0] == uid; len(fields) != 3 || !isOurs {
			continue
		}
		first, err1 := strconv.Atoi(fields[1])
		count, err2 := strconv.Atoi(fields[2])
		if err1 == nil && err2 == nil && first > 0 && count > 0 {
			return IDRange{first, count}
		}
	}
	return IDRange{}
}

// startAsRoot starts this binary as root: the real one, or that of a new user namespace.
func startAsRoot(cmd *exec.Cmd) error {
	cmd.Path, cmd.Err = wire.Self, nil
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	if os.Geteuid() == 0 {
		err := cmd.Start()
		if errors.Is(err, unix.EPERM) {
			return fmt.Errorf("cannot create namespaces: %w; in a container, evenkeel needs --privileged", err)
		}
		return err
	}
	cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
	users, groups, err := SubordinateIDs()
	if err != nil {
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		return explainUserNamespace(cmd.Start())
	}

	// The child waits at a gate until its ids are mapped.
	gate, opener, err := os.Pipe()
	if err != nil {
		return err
	}
	defer gate.Close()
	defer opener.Close()
	cmd.Args = append([]string{awaitIDsName, strconv.Itoa(3 + len(cmd.ExtraFiles))}, cmd.Args...)
	cmd.ExtraFiles = append(cmd.ExtraFiles, gate)
	if err := cmd.Start(); err != nil {
		return explainUserNamespace(err)
	}
	groupsMapped := make(chan error)
	go func() { groupsMapped <- mapIDs("newgidmap", cmd.Process.Pid, os.Getegid(), groups) }()
	if err = errors.Join(mapIDs("newuidmap", cmd.Process.Pid, os.Geteuid(), users), <-groupsMapped); err == nil {
		_, err = opener.Write([]byte{1})
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return err
}

func explainUserNamespace(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("cannot create a user namespace: %w; %s", err, userNamespaceAdvice())
	}
	return err
}

func mapIDs(program string, pid, own int, ids IDRange) error {
	args := strings.Fields(fmt.Sprintln(pid, 0, own, 1, 1, ids.First, ids.Count))
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s could not map subordinate ids: %w: %s", program, err, bytes.TrimSpace(output))
	}
	return nil
}

// awaitIDs executes the binary anew once the ids are mapped, since only an
// exec as root gives a process its capabilities.
func awaitIDs(gate string, args []string) error {
	fd, err := strconv.Atoi(gate)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "gate")
	if _, err := file.Read(make([]byte, 1)); err != nil {
		return err
	}
	file.Close()
	return syscall.Exec(wire.Self, args, os.Environ())
}

// RunAsRoot runs this binary with args and returns its exit code. Without root
// it runs in a user namespace with the ids that a keeper has, so that it can
// handle the files of containers and images.
func RunAsRoot(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	return runAsRoot(ctx, append([]string{"evenkeel"}, args...), stdin, stdout, stderr)
}

func runAsRoot(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	cmd := exec.CommandContext(ctx, wire.Self)
	cmd.Args, cmd.Stdin, cmd.Stdout, cmd.Stderr = argv, stdin, stdout, stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(unix.SIGTERM) }
	if err := startAsRoot(cmd); err != nil {
		return 0, err
	}
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return wire.ExitCode(unix.WaitStatus(exit.Sys().(syscall.WaitStatus))), nil
	}
	return 0, err
}

// RemoveAll is os.RemoveAll, also for files that belong to subordinate ids.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0 {
		return err
	}
	var complaint strings.Builder
	code, err := runAsRoot(context.Background(), []string{removeName, path}, nil, nil, &complaint)
	if err == nil && code != 0 {
		err = errors.New(strings.TrimSpace(complaint.String()))
	}
	return err
}
