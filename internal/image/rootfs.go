package image

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// DefaultPath is searched for programs when an image sets no PATH.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Rootfs reads layers, lowest first, as overlay would show them, without mounting anything.
// Symbolic links resolve inside it.
type Rootfs []string

// HasProgram reports whether a container of the image could find the program.
// env and workingDir are the container's own, and override the image's. Volumes are not seen.
// An error means that the answer is unknown.
func (i Image) HasProgram(program string, env []string, workingDir string) (bool, error) {
	if !path.IsAbs(workingDir) {
		workingDir = path.Join("/", i.WorkingDir, workingDir)
	}
	candidates := []string{program}
	if !strings.Contains(program, "/") {
		search := DefaultPath
		for _, variable := range slices.Concat(i.Env, env) {
			if value, ok := strings.CutPrefix(variable, "PATH="); ok {
				search = value
			}
		}
		candidates = nil
		for dir := range strings.SplitSeq(search, ":") {
			candidates = append(candidates, path.Join(dir, program))
		}
	}
	var unknown error
	for _, candidate := range candidates {
		if !path.IsAbs(candidate) {
			candidate = path.Join(workingDir, candidate)
		}
		_, info, err := Rootfs(i.Layers).follow(candidate)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return true, nil
		}
		if err != nil && !securejoin.IsNotExist(err) {
			unknown = err
		}
	}
	return false, unknown
}

// ReadFile returns at most limit bytes of a regular file.
func (r Rootfs) ReadFile(name string, limit int64) ([]byte, error) {
	file, info, err := r.follow(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: errors.New("not a regular file")}
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

func (r Rootfs) follow(name string) (string, fs.FileInfo, error) {
	resolved, err := r.resolve(name)
	if err != nil {
		return "", nil, err
	}
	return r.locate(resolved)
}

// resolve returns name as an absolute path free of symbolic links. It need not exist.
func (r Rootfs) resolve(name string) (string, error) {
	return securejoin.SecureJoinVFS("/", name, linkReader{r})
}

// locate finds the file on disk that shows at name. It follows no symbolic link.
func (r Rootfs) locate(name string) (file string, info fs.FileInfo, err error) {
	layers, walked := slices.Clone(r), ""
	slices.Reverse(layers)
	for part := range strings.SplitSeq(strings.Trim(filepath.ToSlash(name), "/"), "/") {
		if info != nil && !info.IsDir() {
			return "", nil, &fs.PathError{Op: "stat", Path: name, Err: syscall.ENOTDIR}
		}
		walked += "/" + part
		if layers, info, err = merged(layers, walked); err != nil {
			return "", nil, err
		}
		if info == nil {
			return "", nil, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
		}
	}
	return layers[0] + walked, info, nil
}

// merged returns the layers, highest first, that have a part in name, and what the highest holds there.
func merged(layers []string, name string) (showing []string, top fs.FileInfo, err error) {
	for _, layer := range layers {
		info, err := os.Lstat(layer + name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		covered := top != nil && !info.IsDir()
		if isWhiteout(info) || covered {
			break
		}
		showing = append(showing, layer)
		if top == nil {
			top = info
		}
		if !info.IsDir() || isOpaque(layer+name) {
			break
		}
	}
	return showing, top, nil
}

// isWhiteout relies on unpacking, which makes no other character device.
func isWhiteout(info fs.FileInfo) bool { return info.Mode()&fs.ModeCharDevice != 0 }

// linkReader is a Rootfs as securejoin wants it.
type linkReader struct{ root Rootfs }

func (l linkReader) Lstat(name string) (fs.FileInfo, error) {
	_, info, err := l.root.locate(name)
	return info, err
}

func (l linkReader) Readlink(name string) (string, error) {
	file, _, err := l.root.locate(name)
	if err != nil {
		return "", err
	}
	return os.Readlink(file)
}
