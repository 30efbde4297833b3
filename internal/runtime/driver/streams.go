package driver

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/keeper"
	"github.com/evenkeel-project/evenkeel/internal/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/runtime"
)

// connection copies between a caller's streams and a process's descriptors.
type connection struct {
	streams runtime.Streams
	theirs  [3]int
	ours    []*os.File

	ended   context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	// writing lets a caller pass one writer for both outputs.
	writing sync.Mutex
}

// connect returns the standard descriptors for a process, and starts copying.
func connect(streams runtime.Streams, pipeInput bool) (*connection, [3]int, error) {
	c := &connection{streams: streams}
	c.ended, c.end = context.WithCancel(context.Background())
	var pipes [3]*os.File
	var errs [3]error
	if pipeInput {
		pipes[0], c.theirs[0], errs[0] = wire.InputPipe()
	} else {
		c.theirs[0], errs[0] = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	}
	pipes[1], c.theirs[1], errs[1] = wire.OutputPipe()
	pipes[2], c.theirs[2], errs[2] = wire.OutputPipe()
	c.ours = pipes[:]
	if err := errors.Join(errs[:]...); err != nil {
		c.closeTheirs()
		c.finish()
		return nil, c.theirs, err
	}
	if pipeInput {
		c.copyInput(pipes[0], true, nil)
	}
	c.copyOutput(streams.Stdout, pipes[1])
	c.copyOutput(streams.Stderr, pipes[2])
	return c, c.theirs, nil
}

func (c *connection) closeTheirs() { wire.Close(c.theirs[:]...) }

// copyInput is not waited for, since only its caller can interrupt a read of Stdin.
func (c *connection) copyInput(to *os.File, closeAtEnd bool, atEnd func()) {
	go func() {
		_, _ = io.Copy(struct{ io.Writer }{to}, c.streams.Stdin)
		if closeAtEnd {
			to.Close()
		}
		if atEnd != nil {
			atEnd()
		}
	}()
}

func (c *connection) copyOutput(to io.Writer, from *os.File) {
	if to == nil {
		to = io.Discard
	}
	c.workers.Go(func() {
		if wire.Pump(c.ended, lockedWriter{&c.writing, to}, from) != nil {
			from.Close() // nobody is listening, and the process should find out
		}
	})
}

// useInput feeds a session's input or terminal, and calls atEnd when Stdin ends.
func (c *connection) useInput(session *keeper.Session, atEnd func()) {
	c.ours = append(c.ours, session.Input)
	if c.streams.Stdin != nil {
		c.copyInput(session.Input, !session.Terminal, atEnd)
	}
	if session.Terminal {
		c.workers.Go(func() { c.followSize(session.Input) })
	}
}

func (c *connection) followSize(terminal *os.File) {
	for {
		select {
		case size, ok := <-c.streams.Resize:
			if !ok {
				return
			}
			_ = wire.WithDescriptor(terminal, func(fd int) error {
				return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Height, Col: size.Width})
			})
		case <-c.ended.Done():
			return
		}
	}
}

// finish delivers the output that is still buffered, and closes everything.
func (c *connection) finish() {
	c.end()
	c.workers.Wait()
	closeAll(c.ours...)
}

type lockedWriter struct {
	mu *sync.Mutex
	w  io.Writer
}

func (l lockedWriter) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(data)
}
