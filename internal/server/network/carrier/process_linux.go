package carrier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/server/garbage"
)

const (
	processName = "evenkeel-carrier"
	// startLimit is how long a new process has to open its socket.
	startLimit = 20 * time.Second
	// unfedLimit is how long it then waits for a snapshot. Its server may have died before anyone knew of it.
	unfedLimit = time.Minute
)

func init() { wire.Helper(processName, runProcess) }

// launch is what the server tells a new process.
type launch struct {
	DataDir  string
	Socket   string
	Settings Settings
}

func runProcess(server wire.Conn, input launch) (int, error) {
	const failed = 2
	// Pods need their traffic while they stop, even if a service manager signals every process.
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	sockets, err := keeper.ConnectTo(input.DataDir)
	if err != nil {
		return failed, err
	}
	listener, err := wire.Listen(input.Socket)
	if err != nil {
		return failed, err
	}
	defer os.Remove(input.Socket)
	c := New(Config{Settings: input.Settings, Sockets: sockets, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))})
	go garbage.Manage(context.Background(), garbage.ProxyAllowance)
	go c.acceptLinks(listener)
	go c.yieldToFirstRelease(sockets)
	time.AfterFunc(unfedLimit, c.retireIfUnfed)
	_ = server.Send(wire.Report{Running: true}) // the next server will find the socket
	server.Close()
	c.Run()
	return 0, nil
}

func (c *Carrier) acceptLinks(listener wire.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go c.Follow(conn)
	}
}

func (c *Carrier) retireIfUnfed() {
	c.mu.Lock()
	fed := c.serving
	c.mu.Unlock()
	if !fed {
		c.Retire(0)
	}
}

// startProcess runs this binary as a carrier, and returns once its socket is open. The process shares the server's
// namespaces, so the keeper inherits it when the server dies, and ends it with the cluster.
func startProcess(input launch) error {
	control, childEnd, err := wire.Pair()
	if err != nil {
		return err
	}
	defer control.Close()
	inherited := os.NewFile(uintptr(childEnd), "control")
	command := &exec.Cmd{
		Path: wire.Self, Args: []string{processName}, Env: keeper.WithoutServerMark(os.Environ()),
		Stderr: os.Stderr, ExtraFiles: []*os.File{inherited},
	}
	err = command.Start()
	inherited.Close()
	if err != nil {
		return err
	}
	go func() { _ = command.Wait() }() // the end of its link says that it has gone

	var report wire.Report
	err = errors.Join(control.SetDeadline(time.Now().Add(startLimit)), control.Send(input))
	if err == nil {
		_, err = control.Receive(&report)
	}
	if err == nil && !report.Running {
		err = errors.New(report.Error)
	}
	if err != nil {
		_ = command.Process.Kill()
	}
	return err
}

// identity differs between two carriers unless they run the same file with the same settings.
func identity(settings Settings) ([]byte, error) {
	var binary syscall.Stat_t
	if err := syscall.Stat(wire.Self, &binary); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(settings)
	return fmt.Appendf(encoded, "%d %d", binary.Dev, binary.Ino), err
}
