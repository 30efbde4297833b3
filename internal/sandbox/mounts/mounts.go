// Package mounts reads the mount table and removes directories that hold mounts.
package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mount is one line of mountinfo.
type Mount struct {
	// Root is the directory of the file system that appears at Point.
	Root, Point, Type string
	// Options are the file system's own.
	Options []string
}

// Table returns the mounts of the caller's namespace.
func Table() ([]Mount, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	return Parse(string(text)), err
}

// Parse reads mountinfo, skipping lines that are not well formed.
func Parse(text string) []Mount {
	var table []Mount
	for line := range strings.Lines(text) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		place, kind := strings.Split(before, " "), strings.Split(after, " ")
		if len(place) >= 5 && len(kind) >= 3 {
			table = append(table, Mount{unescape(place[3]), unescape(place[4]), kind[0], strings.Split(kind[2], ",")})
		}
	}
	return table
}

// unescape undoes the kernel's \ooo escapes.
func unescape(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	var plain []byte
	for i := 0; i < len(field); i++ {
		b := field[i]
		if b == '\\' && i+3 < len(field) {
			if code, err := strconv.ParseUint(field[i+1:i+4], 8, 8); err == nil {
				b, i = byte(code), i+3
			}
		}
		plain = append(plain, b)
	}
	return string(plain)
}

// Within reports whether the clean, absolute path is dir or lies below it.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// RemoveAll detaches every mount under dir and then deletes dir. If a mount
// stays it deletes nothing, since that mount may show a user's files.
func RemoveAll(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// A table read while it changes can miss a line, so read until it shows none.
	for again := true; again; {
		table, err := Table()
		if err != nil {
			return err
		}
		table = slices.DeleteFunc(table, func(m Mount) bool { return !Within(m.Point, dir) })
		if again = len(table) > 0; again {
			if err := detach(table); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(dir)
}

// detach fails only if it can detach nothing: one mount takes those below it along.
func detach(table []Mount) (err error) {
	progress := false
	for _, m := range table {
		if cause := unix.Unmount(m.Point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); cause != nil {
			err = fmt.Errorf("unmount %s: %w", m.Point, cause)
		} else {
			progress = true
		}
	}
	if progress {
		return nil
	}
	return err
}
