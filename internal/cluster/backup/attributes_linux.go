package backup

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// attributePrefix marks an extended attribute among a tar header's records, as GNU tar does.
	// Access control lists and file capabilities are such attributes.
	attributePrefix = "SCHILY.xattr."
	// selinuxLabel belongs to the machine, not to the data.
	selinuxLabel = "security.selinux"
	// maxAttributeBytes is Linux's limit on a value, and on the list of names.
	maxAttributeBytes = 64 << 10
)

// readAttributes returns a file's extended attributes as tar records.
func readAttributes(file *os.File) (map[string]string, error) {
	fd, records := int(file.Fd()), map[string]string{}
	size, err := unix.Flistxattr(fd, nil)
	if errors.Is(err, unix.ENOTSUP) {
		return records, nil
	}
	if err != nil || size == 0 {
		return records, err
	}
	buffer := make([]byte, maxAttributeBytes)
	if size, err = unix.Flistxattr(fd, buffer); err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if name == "" || name == selinuxLabel {
			continue
		}
		size, err := unix.Fgetxattr(fd, name, buffer)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		records[attributePrefix+name] = string(buffer[:size])
	}
	return records, nil
}

// writeAttributes sets the extended attributes among a tar header's records.
func writeAttributes(root *os.Root, name string, records map[string]string) (failures error) {
	for key, value := range records {
		attribute, found := strings.CutPrefix(key, attributePrefix)
		if !found {
			continue
		}
		file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Fsetxattr(int(file.Fd()), attribute, []byte(value), 0), file.Close()); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", attribute, err))
		}
	}
	return failures
}
