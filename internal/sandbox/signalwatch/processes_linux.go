package signalwatch

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	maxProcesses    = 256
	maxCommandBytes = 4096
)

// launchers exist to start another program, so they are never the application while they have such a child.
var launchers = []string{
	"sh", "ash", "bash", "dash", "ksh", "zsh", "busybox", "su", "sudo", "runuser", "make",
	"npm", "npx", "pnpm", "yarn", "poetry", "pipenv", "uv", "tini", "dumb-init",
}

// helpers have no work to finish.
var helpers = []string{"sleep", "tail", "cat", "tee", "grep", "sed", "awk", "logger", "inotifywait", "pause"}

// process is read from /proc. One that has ended reads as empty, so errors are dropped throughout.
type process struct {
	procfs.Proc
	command []string
	// handlesStop is set if it had a handler for the stop signal when the watch began.
	handlesStop bool
}

func processOf(proc procfs.Proc) process {
	command, _ := proc.CmdLine()
	// A program that changes its title pads the rest with zeros.
	for len(command) > 0 && command[len(command)-1] == "" {
		command = command[:len(command)-1]
	}
	if len(strings.Join(command, " ")) > maxCommandBytes {
		command = []string{command[0][:min(len(command[0]), maxCommandBytes)], "…"}
	}
	return process{Proc: proc, command: command}
}

// applicationsBelow lists the processes below PID 1 that the stop signal may be meant for, the likeliest first.
// Helpers such as `sleep` and `tail` are not among them. It is sure if PID 1 is only there to run them, and a
// tracer would see the signal reach them.
func applicationsBelow(pid int, signal unix.Signal) (root process, applications []process, sure bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return root, nil, false
	}
	root = processOf(proc)
	below := descendants(pid)
	if len(below) == 0 {
		return root, nil, false
	}
	sockets := listeningSockets(pid)
	var servers, workers, scripts, others []process
	for _, p := range below {
		p.handlesStop = p.signals("SigCgt").has(signal)
		switch {
		case p.holds(sockets):
			servers = append(servers, p)
		case len(p.command) == 0: // it is in the middle of an exec or an exit, so it is not at work
		case p.isNamed(helpers):
		case p.handlesStop && p.isNamed(launchers):
			scripts = append(scripts, p)
		case p.handlesStop:
			workers = append(workers, p)
		case !p.isNamed(launchers):
			others = append(others, p)
		}
	}
	// Such a PID 1 is the application. The load shows what becomes of the children that serve with it.
	if root.holds(sockets) {
		return root, workers, false
	}
	applications = slices.Concat(servers, workers)
	if len(applications) == 0 {
		applications = scripts
	}
	if len(applications) == 0 {
		return root, others, false
	}
	supervises := len(below) == 1 && root.onlyWaitsForChild()
	launches := root.isNamed(launchers) || len(servers) > 0 || supervises
	unseen := slices.ContainsFunc(applications, func(p process) bool { return p.readsSignalsUnseen(signal) })
	return root, applications, launches && !unseen
}

// descendants lists parents before their children.
func descendants(pid int) []process {
	all, _ := procfs.AllProcs()
	children := map[int][]procfs.Proc{}
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && stat.State != "Z" {
			children[stat.PPID] = append(children[stat.PPID], proc)
		}
	}
	var found []process
	for queue := children[pid]; len(queue) > 0 && len(found) < maxProcesses; queue = queue[1:] {
		found = append(found, processOf(queue[0]))
		queue = append(queue, children[queue[0].PID]...)
	}
	return found
}

// listeningSockets names the TCP sockets that can be reached from outside the pod.
func listeningSockets(pid int) (sockets []string) {
	network, err := procfs.NewFS(fmt.Sprint("/proc/", pid))
	if err != nil {
		return nil
	}
	v4, _ := network.NetTCP()  //nolint:staticcheck // netlink would have to be opened in the pod's namespace
	v6, _ := network.NetTCP6() //nolint:staticcheck // likewise
	const listen = 0x0A
	for _, socket := range append(v4, v6...) {
		if socket.St == listen && !socket.LocalAddr.IsLoopback() {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", socket.Inode))
		}
	}
	return sockets
}

func (p process) holds(sockets []string) bool {
	open, _ := p.FileDescriptorTargets()
	return slices.ContainsFunc(open, func(file string) bool { return slices.Contains(sockets, file) })
}

// onlyWaitsForChild reports whether the process has one thread, which sleeps until a child ends.
func (p process) onlyWaitsForChild() bool {
	sleepsIn, _ := p.Wchan()
	return sleepsIn == "do_wait" && len(p.threads()) == 1
}

// running is false from the moment when the process begins to exit.
func (p process) running() bool {
	command, _ := p.CmdLine()
	return len(command) > 0
}

// isNamed knows "npm start", which is one word of a title, and "node /opt/yarn.js start".
func (p process) isNamed(names []string) bool {
	words := strings.Fields(strings.Join(p.command, " "))
	if len(words) > 1 && slices.Contains([]string{"node", "python", "python3"}, path.Base(words[0])) {
		words = words[1:]
	}
	if len(words) == 0 {
		return false
	}
	name := path.Base(words[0])
	return slices.Contains(names, strings.TrimSuffix(name, path.Ext(name)))
}

// readsSignalsUnseen reports whether the process blocks the signal, to take it with sigwait or a signalfd,
// which a tracer does not see. One that has a handler and blocks even SIGURG is only inside a handler.
func (p process) readsSignalsUnseen(signal unix.Signal) bool {
	blocked := p.signals("SigBlk")
	briefly := blocked.has(unix.SIGURG) && p.signals("SigCgt").has(signal)
	return blocked.has(signal) && !briefly
}

func (p process) threads() (ids []int) {
	threads, _ := procfs.AllThreads(p.PID)
	for _, thread := range threads {
		ids = append(ids, thread.PID)
	}
	return ids
}

type signalSet uint64

func (s signalSet) has(signal unix.Signal) bool { return s&(1<<(signal-1)) != 0 }

// signals reads one of the sets in /proc/PID/status.
func (p process) signals(field string) signalSet {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":\t")
	digits, _, _ := strings.Cut(rest, "\n")
	set, _ := strconv.ParseUint(digits, 16, 64)
	return signalSet(set)
}
