package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// preallocate gives a range of a file its blocks, without changing the file's size.
// A file system that cannot do so leaves the store with no reserve.
func preallocate(path string, offset, length int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, length)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
