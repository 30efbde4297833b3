package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

func (k *keeper) serve(listener wire.Listener) {
	for {
		conn, err := listener.Accept()
		if _, passing := errors.AsType[unix.Errno](err); err != nil && !passing {
			return // closed
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors, for now
			continue
		}
		go k.answer(conn)
	}
}

// exchange is one request and its answer.
type exchange struct {
	request
	conn wire.Conn
	// received and toSend are closed at the end, unless a handler takes them.
	received, toSend []int
	response
}

func (x *exchange) take(count int) ([]int, error) {
	if len(x.received) != count {
		return nil, fmt.Errorf("%s needs %d descriptors, not %d", x.Op, count, len(x.received))
	}
	fds := x.received
	x.received = nil
	return fds, nil
}

func (x *exchange) give(fd int, err error) error {
	if err == nil {
		x.toSend = append(x.toSend, fd)
	}
	return err
}

// flush sends the response so far. Streaming operations send several.
func (x *exchange) flush() {
	_ = x.conn.Send(x.response, x.toSend...) // a client that has gone cancels the context
	wire.Close(x.toSend...)
	x.response, x.toSend = response{}, nil
}

func (k *keeper) answer(conn wire.Conn) {
	defer conn.Close()
	x := &exchange{conn: conn}
	var err error
	if x.received, err = conn.Receive(&x.request); err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.CopyN(io.Discard, conn, 1)
		cancel()
	}()
	if err := k.handle(ctx, x); err != nil {
		x.response = response{Error: toRemote(err)}
	}
	wire.Close(x.received...)
	x.flush()
}

func (k *keeper) handle(ctx context.Context, x *exchange) (err error) {
	// Any version must be able to find a cluster, in order to stop it.
	if x.Version != protocolVersion && x.Op != opServer {
		return versionError(x.Version)
	}
	switch x.Op {
	case opInfo:
		x.Info = &Info{Rootless: k.Rootless, Cgroup: k.Cgroup, Restarted: k.servers.wasReady.Load()}
	case opReady:
		var pid int
		if pid, err = x.conn.PeerPID(); err == nil {
			k.servers.readied <- pid
		}
	case opServer:
		if server := k.servers.current.Load(); server != nil {
			k.reaper.whileAlive(server, func() { _ = x.give(unix.PidfdOpen(server.pid, 0)) })
		}
	case opRestart:
		result := make(chan error, 1)
		k.servers.replacements <- replacement{x.Name, result}
		return <-result
	case opNamespaces:
		for _, path := range []string{descriptorPath(k.network.namespace), "/proc/self/ns/user"} {
			err = errors.Join(err, x.give(unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)))
		}

	case opListen:
		return x.give(k.sockets.listen(x.Socket))
	case opUnlisten:
		k.sockets.release(x.Socket)
	case opListening:
		x.Sockets = k.sockets.list()
	case opSockets:
		x.toSend, err = k.network.newSockets(x.Batch)
	case opLookup:
		x.Addresses, err = net.DefaultResolver.LookupNetIP(ctx, "ip", x.Name)
	case opRunOnHost:
		return k.runOnHost(ctx, x)

	case opHold:
		fds, _ := x.take(len(x.received))
		x.Held = []Held{k.held.hold(x.Name, x.Note, fds)}
	case opDrop:
		k.held.drop(x.Name)
	case opHeld:
		x.Held = k.held.list()

	case opSpawn, opRun:
		return k.handleStart(ctx, x)
	case opTasks:
		for _, found := range k.tasks.all() {
			x.Tasks = append(x.Tasks, found.state())
		}
	case opRemove:
		k.tasks.remove(x.Name)
	case opTask, opWait, opSignal, opAttach, opFollow:
		return k.handleTask(ctx, x)
	default:
		return fmt.Errorf("%s %q; run `evenkeel down` and `evenkeel up` to change versions", unknownOperation, x.Op)
	}
	return err
}

func (k *keeper) handleStart(ctx context.Context, x *exchange) error {
	if x.Task == nil {
		return fmt.Errorf("%s needs a task", x.Op)
	}
	if x.Op == opSpawn {
		found, err := k.tasks.spawn(*x.Task)
		if err == nil {
			x.Tasks = []Task{found.state()}
		}
		return err
	}
	stdio, err := x.take(3)
	if err != nil {
		return err
	}
	exit, err := k.tasks.run(ctx, x.Task.Command, [3]int(stdio), func(terminal *os.File) {
		if terminal != nil {
			x.Terminal = x.give(wire.Dup(terminal)) == nil
		}
		x.flush()
	})
	x.Exit = &exit
	return err
}

func (k *keeper) handleTask(ctx context.Context, x *exchange) error {
	found, err := k.tasks.get(x.Name)
	if err != nil {
		return err
	}
	w := &watcher{}
	switch x.Op {
	case opTask:
		x.Tasks = []Task{found.state()}
		return nil
	case opSignal:
		// A server that died before noting a stop signal sends it again,
		// and to many programs a second one means "at once".
		if repeat := found.lastSignal.Swap(int32(x.Signal)) == int32(x.Signal); repeat && x.Signal != unix.SIGKILL {
			return nil
		}
		return k.reaper.signal(found.child, x.Signal)
	case opFollow:
		w.grown = make(chan struct{}, 1)
		defer found.output.watch(w)()
		x.flush()
	case opAttach:
		detach, err := attach(x, found, w)
		if err != nil {
			return err
		}
		defer detach()
		x.flush()
	}
	for {
		select {
		case <-w.grown:
			x.flush()
		case <-found.finished:
			x.Exit = &found.result
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// attach copies a task's output to the client's two pipes, and gives the client
// the task's terminal or input.
func attach(x *exchange, found *task, w *watcher) (detach func(), err error) {
	fds, err := x.take(2)
	if err != nil {
		return nil, err
	}
	w.copies = [2]*os.File{wire.Pollable(fds[0]), wire.Pollable(fds[1])}
	unwatch := found.output.watch(w)
	lastInput := x.Stdin && found.spec.StdinOnce
	// These fail only if the file has been closed, and then there is no input to give.
	if found.terminal != nil {
		x.Terminal = x.give(wire.Dup(found.terminal)) == nil
	} else if x.Stdin && found.stdin != nil {
		_ = x.give(wire.Dup(found.stdin))
		if lastInput {
			found.stdin.Close()
		}
	}
	return func() {
		unwatch()
		w.copies[0].Close()
		w.copies[1].Close()
		if lastInput && found.terminal != nil {
			const endOfFile = "\x04"
			_, _ = found.terminal.WriteString(endOfFile)
		}
	}, nil
}
