package keeper

import (
	"context"
	"encoding/json"
	"os"
	"syscall"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// Hold has the keeper keep files open, with a note, until Drop.
func (c *Client) Hold(ctx context.Context, name string, note json.RawMessage, files ...*os.File) (Held, error) {
	var fds []int
	defer func() { wire.Close(fds...) }()
	for _, file := range files {
		fd, err := wire.Dup(file)
		if err != nil {
			return Held{}, err
		}
		fds = append(fds, fd)
	}
	answer, _, err := c.call(ctx, request{Op: opHold, Name: name, Note: note}, fds...)
	if err != nil {
		return Held{}, err
	}
	return answer.Held[0], nil
}

// Drop undoes Hold.
func (c *Client) Drop(ctx context.Context, name string) error {
	_, _, err := c.call(ctx, request{Op: opDrop, Name: name})
	return err
}

// Held lists what the keeper holds.
func (c *Client) Held(ctx context.Context) ([]Held, error) {
	answer, _, err := c.call(ctx, request{Op: opHeld})
	return answer.Held, err
}

// Spawn starts a task, or returns the one that has its ID.
func (c *Client) Spawn(ctx context.Context, spec TaskSpec) (Task, error) {
	answer, _, err := c.call(ctx, request{Op: opSpawn, Task: &spec})
	if err != nil {
		return Task{}, err
	}
	return answer.Tasks[0], nil
}

// Task returns the state of one task.
func (c *Client) Task(ctx context.Context, id string) (Task, error) {
	answer, _, err := c.call(ctx, request{Op: opTask, Name: id})
	if err != nil {
		return Task{}, err
	}
	return answer.Tasks[0], nil
}

// Tasks lists the tasks, after waiting for those that are being started.
func (c *Client) Tasks(ctx context.Context) ([]Task, error) {
	answer, _, err := c.call(ctx, request{Op: opTasks})
	return answer.Tasks, err
}

// Wait returns once a task has ended and its output is stored.
func (c *Client) Wait(ctx context.Context, id string) (Exit, error) {
	answer, _, err := c.call(ctx, request{Op: opWait, Name: id})
	if err != nil {
		return Exit{}, err
	}
	return *answer.Exit, nil
}

// Signal signals a task's process, unless it has ended. A repeat of the last
// signal is dropped, except for SIGKILL.
func (c *Client) Signal(ctx context.Context, id string, signal syscall.Signal) error {
	_, _, err := c.call(ctx, request{Op: opSignal, Name: id, Signal: signal})
	return err
}

// Remove kills and forgets a task, if it exists, and those that it owns.
func (c *Client) Remove(ctx context.Context, id string) error {
	_, _, err := c.call(ctx, request{Op: opRemove, Name: id})
	return err
}

// Session is an open connection to a process.
type Session struct {
	// Input is the process's terminal or input, or nil. It is the caller's to close.
	Input *os.File
	// Terminal says that Input is a terminal.
	Terminal bool

	conn wire.Conn
}

func (c *Client) openSession(ctx context.Context, r request, fds ...int) (*Session, error) {
	conn, err := c.open(r, fds...)
	if err != nil {
		return nil, err
	}
	answer, fds, err := receive(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	session := &Session{conn: conn}
	if len(fds) > 0 {
		session.Input, session.Terminal = wire.Pollable(fds[0]), answer.Terminal
	}
	return session, nil
}

// Run starts a supervising helper on stdio. It is cancelled if the session, or
// this process, ends first.
func (c *Client) Run(ctx context.Context, command Command, stdio [3]int) (*Session, error) {
	return c.openSession(ctx, request{Op: opRun, Task: &TaskSpec{Command: command}}, stdio[:]...)
}

// Attach copies a task's output to two pipes, and with stdin asks for its input.
func (c *Client) Attach(ctx context.Context, id string, stdin bool, stdout, stderr int) (*Session, error) {
	return c.openSession(ctx, request{Op: opAttach, Name: id, Stdin: stdin}, stdout, stderr)
}

// Follow gives a session whose Next returns whenever a task's log has grown.
func (c *Client) Follow(ctx context.Context, id string) (*Session, error) {
	return c.openSession(ctx, request{Op: opFollow, Name: id})
}

// Next waits for the keeper's next message, which is an Exit if the process has ended.
func (s *Session) Next(ctx context.Context) (*Exit, error) {
	answer, _, err := receive(ctx, s.conn)
	return answer.Exit, err
}

// Cancel ends a Run's processes. Next then says when they are gone.
func (s *Session) Cancel() { _ = s.conn.CloseWrite() }

// Close ends the session.
func (s *Session) Close() error { return s.conn.Close() }
