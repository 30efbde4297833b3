// Package exitfile records a container's exit on disk, where it outlives the keeper.
//
// The file gets its one block before the container starts and is then overwritten in place,
// so an exit can be recorded on a full disk.
package exitfile

import (
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// size is less than a sector, so a power failure leaves the old content or the new.
	size   = 64
	layout = "exit %d at %d\n"
)

// Exit is how and when a container ended.
type Exit struct {
	Code int
	At   time.Time
}

// Reserve makes a file that holds no exit yet. It leaves one that exists as it is.
func Reserve(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return nil
	}
	return overwrite(path, os.O_CREATE, "")
}

// Write records an exit in a reserved file.
func Write(path string, exit Exit) error {
	return overwrite(path, 0, fmt.Sprintf(layout, exit.Code, exit.At.UnixNano()))
}

func overwrite(path string, flags int, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%-*s", size, text)
	return errors.Join(err, file.Sync(), file.Close())
}

// Read returns the exit that a file holds, if any.
func Read(path string) (exit Exit, found bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Exit{}, false
	}
	var nanoseconds int64
	if _, err := fmt.Sscanf(string(text), layout, &exit.Code, &nanoseconds); err != nil {
		return Exit{}, false
	}
	exit.At = time.Unix(0, nanoseconds)
	return exit, true
}
