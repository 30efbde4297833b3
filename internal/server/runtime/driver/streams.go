package driver

import (
	"context"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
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

// connect makes the standard streams for a process, and starts copying.
func connect(streams runtime.Streams, pipeInput bool) (*connection, error) {
	ours, theirs, err := wire.Stdio(pipeInput)
	if err != nil {
		return nil, err
	}
	c := &connection{streams: streams, theirs: theirs, ours: ours[:]}
	c.ended, c.end = context.WithCancel(context.Background())
	if pipeInput {
		c.copyInput(ours[0], true, nil)
	}
	c.copyOutput(streams.Stdout, ours[1])
	c.copyOutput(streams.Stderr, ours[2])
	return c, nil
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
	wire.CloseFiles(c.ours...)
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
