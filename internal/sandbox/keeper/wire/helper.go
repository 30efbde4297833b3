package wire

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Self is the running binary, even after it has been replaced or deleted.
const Self = "/proc/self/exe"

// controlDescriptor is where a helper finds the socket to whoever started it.
const controlDescriptor = 3

// Report is a helper's word to whoever started it. One without Error or Running
// only delivers a terminal. A helper that becomes its program says nothing: the
// socket closes.
type Report struct {
	Error   string `json:"error,omitempty"`
	Running bool   `json:"running,omitempty"`
}

// Helper makes the process a helper if it was started under name: it reads its
// input, calls run and exits with run's code. Call it from init, so that the
// helper does not pay for initialising the rest of the binary.
func Helper[Input any](name string, run func(control Conn, input Input) (int, error)) {
	if len(os.Args) == 0 || os.Args[0] != name {
		return
	}
	SetProcessName(name)
	unix.CloseOnExec(controlDescriptor)
	control := Conn{Pollable(controlDescriptor)}
	var input Input
	code := 2
	_, err := control.Receive(&input)
	if err == nil {
		code, err = run(control, input)
	}
	if err != nil && control.Send(Report{Error: err.Error()}) != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	}
	// os.Exit would run the hooks of test and coverage builds.
	syscall.Exit(code)
}

// SetProcessName replaces "exe", which ps would show for a process started from Self.
func SetProcessName(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// ExitCode turns a wait status into a shell's exit code.
func ExitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
