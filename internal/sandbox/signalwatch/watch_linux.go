// Package signalwatch finds out whether a container's PID 1 passes its stop signal on to the application below it.
//
// Linux keeps no count of the signals that a process got, so the processes are traced with ptrace, from just before
// the stop signal until the answer is known. Every signal is delivered as it would have been.
package signalwatch

import (
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Watch is the watch over one container.
type Watch struct {
	root   process
	signal unix.Signal
	// applications may each be what the container is there to run. The first is the likeliest.
	applications []process

	done   chan struct{}
	missed bool
}

// Start must be called before PID 1 is sent the signal. It returns nil if PID 1 is the
// application itself, or if the processes cannot be traced.
func Start(pid int, signal unix.Signal) *Watch {
	root, applications := applicationsBelow(pid, signal)
	if len(applications) == 0 {
		return nil
	}
	w := &Watch{root: root, signal: signal, applications: applications, done: make(chan struct{})}
	attached := make(chan error)
	go onDisposableThread(func() {
		defer close(w.done)
		err := w.attach()
		attached <- err
		w.missed = err == nil && w.trace()
	})
	if <-attached != nil {
		return nil
	}
	return w
}

// Missed returns the command lines of the application and of PID 1, if PID 1 ended while the application
// still ran and had been sent no signal. Call it once PID 1 has ended.
func (w *Watch) Missed() (child, parent []string) {
	<-w.done
	if !w.missed {
		return nil, nil
	}
	return w.applications[0].command, w.root.command
}

// onDisposableThread ends its thread when do returns, which makes the kernel release every traced process.
func onDisposableThread(do func()) {
	runtime.LockOSThread()
	if unix.Gettid() != unix.Getpid() {
		do()
		return
	}
	// Go never ends the main thread, so it is kept busy until another has been found.
	defer runtime.UnlockOSThread()
	found := make(chan struct{})
	go onDisposableThread(func() { close(found); do() })
	<-found
}

func ptrace(request, thread, data int) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), 0, uintptr(data), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

func (w *Watch) attach() error {
	for _, application := range w.applications {
		// Any thread can take a signal.
		for _, thread := range application.threads() {
			err := ptrace(unix.PTRACE_SEIZE, thread, unix.PTRACE_O_TRACECLONE)
			if err != nil && thread == w.applications[0].PID {
				return err
			}
		}
	}
	// PID 1 pauses as it exits, before the kernel kills the others.
	return ptrace(unix.PTRACE_SEIZE, w.root.PID, unix.PTRACE_O_TRACEEXIT)
}

// trace passes signals on until it knows whether the application missed the stop.
func (w *Watch) trace() (missed bool) {
	// With these flags, only what this thread traces is waited for, and no child of the program.
	options := unix.WCLONE | unix.WNOTHREAD
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, options, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return false
		case thread == 0:
			return true
		case !status.Stopped():
			if thread == w.root.PID || thread == w.applications[0].PID {
				return false
			}
		case status.TrapCause() == unix.PTRACE_EVENT_EXIT:
			if w.stopPending() {
				return false
			}
			options |= unix.WNOHANG // only what has happened already still counts
		default:
			delivered := resume(thread, status)
			if thread != w.root.PID && slices.Contains(w.stopSignals(), delivered) {
				return false
			}
		}
	}
}

// resume lets a paused thread go on, and returns the signal that it is then given, or 0.
// A thread that cannot be resumed has been killed, which the next wait reports.
func resume(thread int, status unix.WaitStatus) (delivered unix.Signal) {
	request := unix.PTRACE_CONT
	switch event := status >> 16; {
	case event == 0:
		delivered = status.StopSignal()
	case event == unix.PTRACE_EVENT_STOP && status.StopSignal() != unix.SIGTRAP:
		request = unix.PTRACE_LISTEN // it was sent SIGSTOP, and must stay stopped
	}
	_ = ptrace(request, thread, int(delivered))
	return delivered
}

// stopSignals includes those into which a start script may translate the stop signal.
func (w *Watch) stopSignals() []unix.Signal {
	return []unix.Signal{
		w.signal, unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH,
	}
}

// stopPending reports whether an application has been sent a signal that it has not yet taken.
func (w *Watch) stopPending() bool {
	return slices.ContainsFunc(w.applications, func(p process) bool {
		return slices.ContainsFunc(w.stopSignals(), p.signals("ShdPnd").has)
	})
}
