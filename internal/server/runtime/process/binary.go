package process

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// copyPrefix begins the name of a copy of the binary.
const copyPrefix = "evenkeel-"

// runningBinary returns a path to the running binary. One that has been deleted,
// as `go run` does, or replaced cannot be mounted, so then it is copied.
func (b *Backend) runningBinary() (string, error) {
	running, err := os.Stat(wire.Self)
	if err != nil {
		return "", err
	}
	path, _ := os.Executable()
	if onDisk, err := os.Stat(path); err == nil && os.SameFile(running, onDisk) && running.Mode()&0o001 != 0 {
		return path, nil
	}
	b.copying.Lock()
	defer b.copying.Unlock()
	if b.copied == "" {
		b.copied, err = copyBinary(wire.Self, keeper.RunDir(b.dataDir))
	}
	return b.copied, err
}

// copyBinary names the copy after its content, so that the next server finds it if it is the same program.
// It deletes other copies first. A container that has one mounted keeps it until it ends.
func copyBinary(binary, dir string) (string, error) {
	source, err := os.Open(binary)
	if err != nil {
		return "", err
	}
	defer source.Close()
	digest := sha256.New()
	size, err := io.Copy(digest, source)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, fmt.Sprintf("%s%x", copyPrefix, digest.Sum(nil)))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), copyPrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // or else it goes with the keeper
		}
	}
	draft, err := os.CreateTemp(dir, copyPrefix)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(draft, io.NewSectionReader(source, 0, size))
	if err := errors.Join(err, draft.Chmod(0o755), draft.Close()); err != nil {
		return "", errors.Join(err, os.Remove(draft.Name()))
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return "", err
	}
	return path, nil
}
