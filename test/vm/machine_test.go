//go:build vm

package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// patience allows for emulation on a busy host.
const patience = 20 * time.Minute

// machine is a virtual machine with no network, driven through qemu's guest agent.
type machine struct {
	socket, console string
	exited          chan struct{}
}

// boot starts the system that mkroot made, with the files of payload at /mnt. Its disk is not changed.
func boot(t *testing.T, system, payload string) *machine {
	dir := t.TempDir()
	m := &machine{
		socket: filepath.Join(dir, "agent"), console: filepath.Join(dir, "console"), exited: make(chan struct{}),
	}
	disk := filepath.Join(dir, "payload.ext4")
	run(t, exec.Command(testenv.Need(t, "mke2fs"), "-q", "-t", "ext4", "-d", payload, disk, "512M"))

	qemu := exec.Command(testenv.Need(t, "qemu-system-x86_64"),
		"-nodefaults", "-display", "none", "-nic", "none", "-accel", "tcg", "-smp", "2", "-m", "2G",
		"-kernel", filepath.Join(system, "vmlinuz"), "-initrd", filepath.Join(system, "initrd.img"),
		"-append",
		"root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.default_timeout_start_sec=10min "+
			"systemd.default_device_timeout_sec=10min",
		"-drive", "if=virtio,format=raw,snapshot=on,file="+filepath.Join(system, "root.ext4"),
		"-drive", "if=virtio,format=raw,readonly=on,file="+disk,
		"-serial", "file:"+m.console,
		"-chardev", "socket,id=agent,server=on,wait=off,path="+m.socket,
		"-device", "virtio-serial", "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0")
	qemu.Stderr = os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testenv.Must(t, qemu.Start())
	go func() {
		_ = qemu.Wait()
		close(m.exited)
	}()
	t.Cleanup(func() {
		_ = qemu.Process.Kill()
		<-m.exited
	})
	m.await(t, "the boot", "true")
	return m
}

func (m *machine) reboot(t *testing.T) {
	_, err := m.shell(
		"touch /run/before-reboot; systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
	testenv.Must(t, err)
	m.await(t, "the reboot", "test ! -e /run/before-reboot")
}

// await repeats a command until it succeeds.
func (m *machine) await(t *testing.T, what, command string) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if _, err := call[struct{}](m, request{Execute: "guest-ping"}, 3*time.Second); err == nil {
			if _, err := m.shell(command); err == nil {
				return
			}
		}
		select {
		case <-m.exited:
			deadline = time.Now()
		case <-time.After(time.Second):
		}
	}
	console, _ := os.ReadFile(m.console)
	t.Fatalf("%s did not finish; the console shows:\n%s", what, console)
}

type request struct {
	Execute   string    `json:"execute"`
	Arguments arguments `json:"arguments"`
}

type arguments struct {
	Path    string   `json:"path,omitempty"`
	Args    []string `json:"arg,omitempty"`
	Capture bool     `json:"capture-output,omitempty"`
	PID     int      `json:"pid,omitempty"`
}

type process struct {
	PID    int    `json:"pid"`
	Exited *bool  `json:"exited"`
	Code   int    `json:"exitcode"`
	Signal int    `json:"signal"`
	Output []byte `json:"out-data"`
}

// shell runs a command as root, from a service, and returns all its output.
func (m *machine) shell(command string) (string, error) {
	const answerIn = time.Minute
	args := []string{"-c", "exec 2>&1 </dev/null; " + command}
	started, err := call[process](m,
		request{"guest-exec", arguments{Path: "/bin/sh", Args: args, Capture: true}}, answerIn)
	for deadline := time.Now().Add(patience); err == nil &&
		time.Now().Before(deadline); time.Sleep(500 * time.Millisecond) {
		var p process
		p, err = call[process](m, request{"guest-exec-status", arguments{PID: started.PID}}, answerIn)
		if p.Exited == nil || !*p.Exited {
			continue
		}
		if p.Code != 0 || p.Signal != 0 {
			err = fmt.Errorf("%s: exit code %d, signal %d", command, p.Code, p.Signal)
		}
		return string(p.Output), err
	}
	return "", errors.Join(fmt.Errorf("%s did not finish", command), err)
}

func call[T any](m *machine, r request, timeout time.Duration) (T, error) {
	var answer struct {
		Return T
		Error  *struct{ Desc string }
	}
	conn, err := net.Dial("unix", m.socket)
	if err != nil {
		return answer.Return, err
	}
	defer conn.Close()
	err = errors.Join(conn.SetDeadline(time.Now().Add(timeout)), json.NewEncoder(conn).Encode(r))
	if err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if answer.Error != nil {
		err = errors.New(answer.Error.Desc)
	}
	return answer.Return, err
}
