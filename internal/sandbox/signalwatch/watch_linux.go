// Package signalwatch finds out whether a container's PID 1 passes its stop signal on to the application below it,
// and waits for it.
//
// Linux keeps no count of the signals that a process got, so the processes are traced with ptrace, from just before
// the stop signal until PID 1 ends. Every signal is delivered as it would have been.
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
	// sure is set if PID 1 is known to be only their wrapper.
	sure bool
	// signalled holds the applications that were sent a stop signal, by process id.
	signalled map[int]bool

	done   chan struct{}
	killed *Killed
}

// Killed is a process that still ran when PID 1 ended, so that the kernel killed it.
type Killed struct {
	Command, Parent []string
	Fate            Fate
}

// Fate says how far a killed process had got.
type Fate int

// The fates.
const (
	Unclear     Fate = iota // it may be a helper, or have been told to stop in another way
	Unsignalled             // it is the application, and was sent no signal
	Draining                // it is the application, and had not finished handling the signal
)

// Start must be called before PID 1 is sent the signal. It returns nil if PID 1 has no
// child worth watching, or if the processes cannot be traced.
func Start(pid int, signal unix.Signal) *Watch {
	root, applications, sure := applicationsBelow(pid, signal)
	if len(applications) == 0 {
		return nil
	}
	w := &Watch{
		root: root, signal: signal, applications: applications, sure: sure,
		signalled: map[int]bool{}, done: make(chan struct{}),
	}
	attached := make(chan error)
	go onDisposableThread(func() {
		defer close(w.done)
		err := w.attach()
		attached <- err
		if err == nil {
			w.killed = w.trace()
		}
	})
	if <-attached != nil {
		return nil
	}
	return w
}

// Killed returns the process that PID 1 took with it, or nil. Call it once PID 1 has ended.
func (w *Watch) Killed() *Killed {
	<-w.done
	return w.killed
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

// trace passes signals on until PID 1 ends, or no application is left.
func (w *Watch) trace() *Killed {
	// With these flags, only what this thread traces is waited for, and no child of the program.
	options := unix.WCLONE | unix.WNOTHREAD
	var running []process // as PID 1 ended
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, options, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil
		case thread == 0:
			return w.judge(running)
		case !status.Stopped():
			if thread == w.root.PID || len(w.running()) == 0 {
				return nil
			}
		case status.TrapCause() == unix.PTRACE_EVENT_EXIT:
			running = w.running()
			w.notePendingSignals()
			options |= unix.WNOHANG // only what has happened already still counts
		default:
			if slices.Contains(w.stopSignals(), resume(thread, status)) {
				w.noteSignal(thread)
			}
		}
	}
}

func (w *Watch) running() []process {
	return slices.DeleteFunc(slices.Clone(w.applications), func(p process) bool { return !p.running() })
}

// judge names the likeliest application among those that were running when PID 1 ended.
func (w *Watch) judge(running []process) *Killed {
	// If one has ended, PID 1 may have waited for the one that matters.
	sure := w.sure && len(running) == len(w.applications)
	if len(w.signalled) == 0 && len(running) > 0 {
		// A short-lived child may end by itself meanwhile.
		first := running[0].PID == w.applications[0].PID
		return w.killedAs(running[0], Unsignalled, w.sure && first)
	}
	for _, p := range running {
		if w.signalled[p.PID] && p.handlesStop {
			return w.killedAs(p, Draining, sure)
		}
	}
	for _, p := range running {
		if !w.signalled[p.PID] {
			return w.killedAs(p, Unclear, false)
		}
	}
	return nil // those that are left have no handler, and were dying of the signal
}

func (w *Watch) killedAs(p process, fate Fate, sure bool) *Killed {
	if !sure {
		fate = Unclear
	}
	return &Killed{Command: p.command, Parent: w.root.command, Fate: fate}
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

func (w *Watch) noteSignal(thread int) {
	for _, p := range w.applications {
		if thread == p.PID || slices.Contains(p.threads(), thread) {
			w.signalled[p.PID] = true
		}
	}
}

// notePendingSignals covers the applications that have been sent a signal, and have not yet taken it.
func (w *Watch) notePendingSignals() {
	for _, p := range w.applications {
		if slices.ContainsFunc(w.stopSignals(), p.signals("ShdPnd").has) {
			w.signalled[p.PID] = true
		}
	}
}
