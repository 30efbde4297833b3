package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	xattrRecord    = "SCHILY.xattr."

	// entryCost is charged for each file, so that the size limit bounds inodes too.
	entryCost = 512
)

var errTooLarge = errors.New("the image is larger than the limit")

// unpacker applies one layer's archive to an empty directory.
//
// Every path is first resolved inside the image, and its parents are made real directories
// of this layer. So no system call here ever passes through a link that an archive made.
type unpacker struct {
	dir    string
	lower  Rootfs
	view   Rootfs // lower and dir
	owners bool   // whether this process can give files away
	size   int64
	limit  int64

	parents map[string]string      // names in the archive, resolved
	dirs    map[string]*tar.Header // attributes are set last: a read-only directory must fill first
	written map[string]bool        // this layer's files; nil unless dir holds the layers below too
	buffer  []byte
}

// unpack returns the layer's size, which it keeps within limit.
func unpack(archive io.Reader, dir string, lower Rootfs, owners bool, limit int64) (int64, error) {
	return newUnpacker(dir, lower, owners, limit).run(archive)
}

func newUnpacker(dir string, lower Rootfs, owners bool, limit int64) *unpacker {
	return &unpacker{
		dir: dir, lower: lower, view: append(slices.Clone(lower), dir), owners: owners, limit: limit,
		parents: map[string]string{}, dirs: map[string]*tar.Header{}, buffer: make([]byte, 128<<10),
	}
}

func (u *unpacker) run(archive io.Reader) (int64, error) {
	entries := tar.NewReader(archive)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return 0, fmt.Errorf("read its archive: %w", err)
		}
		if err := u.add(header, entries); err != nil {
			return 0, fmt.Errorf("%q: %w", header.Name, withoutPath(err))
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.dirs))) {
		if err := u.setAttributes(name, u.dirs[name]); err != nil {
			return 0, fmt.Errorf("%q: %w", name, err)
		}
	}
	return u.size, nil
}

// withoutPath drops the name of a temporary file, which would tell the user nothing.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func (u *unpacker) charge(bytes int64) error {
	if bytes > u.limit-u.size-entryCost {
		return errTooLarge
	}
	u.size += bytes + entryCost
	return nil
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if err := u.charge(max(header.Size, 0)); err != nil {
		return err
	}
	if clean := path.Clean(header.Name); clean == ".." || strings.HasPrefix(clean, "../") {
		return errors.New("the name leads out of the image")
	}
	parent, base := path.Split(path.Clean("/" + header.Name))
	if base == "" || header.Typeflag == tar.TypeXGlobalHeader || strings.Contains(parent, "/"+whiteoutPrefix) {
		return nil
	}
	parent, err := u.makeParent(parent)
	if err != nil {
		return err
	}
	if base == opaqueMarker {
		return u.hideAll(parent)
	}
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		return u.hide(parent, hidden)
	}
	name := path.Join(parent, base)
	if header.Typeflag == tar.TypeDir {
		u.dirs[name] = header
		return u.makeDir(name)
	}
	if err := u.remove(name); err != nil {
		return err
	}
	u.noteWritten(header, name)
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		err = u.writeFile(name, content)
	case tar.TypeSymlink:
		err = unix.Symlink(header.Linkname, u.dir+name)
	case tar.TypeLink:
		return u.link(name, header.Linkname)
	case tar.TypeFifo:
		err = unix.Mkfifo(u.dir+name, 0o600)
	case tar.TypeChar, tar.TypeBlock:
		if header.Devmajor == 0 && header.Devminor == 0 {
			return u.hide(parent, base) // overlay's own spelling of a whiteout
		}
		return nil // a container's devices come from the runtime, never from its image
	default:
		return fmt.Errorf("unknown file type %q", header.Typeflag)
	}
	if err != nil {
		return err
	}
	return u.setAttributes(name, header)
}

// makeParent resolves a directory's name and makes it exist in this layer.
// A directory that the archive does not list keeps the attributes that it has below.
func (u *unpacker) makeParent(name string) (string, error) {
	if resolved, ok := u.parents[name]; ok {
		return resolved, nil
	}
	resolved, err := u.view.resolve(name)
	if err != nil {
		return "", err
	}
	walked := ""
	for part := range strings.FieldsFuncSeq(resolved, func(r rune) bool { return r == '/' }) {
		walked += "/" + part
		if u.dirs[walked] != nil {
			continue
		}
		header := &tar.Header{Mode: 0o755}
		if _, info, err := u.view.locate(walked); err == nil {
			if !info.IsDir() {
				return "", syscall.ENOTDIR
			}
			header = u.headerOf(info)
		}
		u.dirs[walked] = header
		if err := errors.Join(u.charge(0), u.makeDir(walked)); err != nil {
			return "", err
		}
	}
	u.parents[name] = resolved
	return resolved, nil
}

func (u *unpacker) headerOf(info fs.FileInfo) *tar.Header {
	stat := info.Sys().(*syscall.Stat_t)
	return &tar.Header{Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: info.ModTime()}
}

func (u *unpacker) makeDir(name string) error {
	err := unix.Mkdir(u.dir+name, 0o700)
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	if info, err := os.Lstat(u.dir + name); err != nil || info.IsDir() {
		return err
	}
	// The file or whiteout that was here hid the lower layers, and so must the directory.
	clear(u.parents)
	if err := errors.Join(unix.Unlink(u.dir+name), unix.Mkdir(u.dir+name, 0o700)); err != nil {
		return err
	}
	if u.isMerging() {
		return nil
	}
	return markOpaque(u.dir + name)
}

// remove makes way for a later entry of the same name.
func (u *unpacker) remove(name string) error {
	if _, err := os.Lstat(u.dir + name); err != nil {
		return nil
	}
	clear(u.parents)
	if u.dirs[name] != nil {
		maps.DeleteFunc(u.dirs, func(dir string, _ *tar.Header) bool { return strings.HasPrefix(dir+"/", name+"/") })
	}
	return os.RemoveAll(u.dir + name)
}

// hide applies a whiteout, which concerns lower layers only.
func (u *unpacker) hide(parent, base string) error {
	if base == "" || base == "." || base == ".." {
		return errors.New("the whiteout names no file")
	}
	name := path.Join(parent, base)
	if u.isMerging() {
		return u.deleteLower(name)
	}
	if info, err := os.Lstat(u.dir + name); err == nil {
		if info.IsDir() {
			return markOpaque(u.dir + name)
		}
		return nil
	}
	// With nothing to hide, overlay would list the whiteout as a file that cannot be opened.
	if _, _, err := u.view.locate(name); err != nil {
		return nil
	}
	clear(u.parents)
	return unix.Mknod(u.dir+name, unix.S_IFCHR, 0)
}

func (u *unpacker) hideAll(dir string) error {
	clear(u.parents)
	if u.isMerging() {
		return u.deleteLowerIn(dir)
	}
	if dir != "/" {
		return markOpaque(u.dir + dir)
	}
	// Overlay ignores the mark on a layer's root.
	for _, layer := range u.lower {
		entries, err := os.ReadDir(layer)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := u.hide("/", entry.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *unpacker) writeFile(name string, content io.Reader) error {
	f, err := os.OpenFile(u.dir+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, u.buffer) // the wrapper makes it use the buffer
	return errors.Join(err, f.Close())
}

// link makes a hard link. A target in a lower layer is copied up first, as overlay would do.
func (u *unpacker) link(name, target string) error {
	parent, base := path.Split(path.Clean("/" + target))
	parent, err := u.makeParent(parent)
	if err != nil {
		return err
	}
	target = path.Join(parent, base)
	file, info, err := u.view.locate(target)
	if err != nil || info.IsDir() {
		return fmt.Errorf("the hard link's target %q is not a file of the image", target)
	}
	if file != u.dir+target {
		if err := u.copyUp(target, file, info); err != nil {
			return err
		}
	}
	return unix.Link(u.dir+target, u.dir+name)
}

func (u *unpacker) copyUp(name, file string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return fmt.Errorf("the hard link's target %q, in a lower layer, is not a regular file", name)
	}
	if err := u.charge(info.Size()); err != nil {
		return err
	}
	source, err := os.Open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := u.writeFile(name, source); err != nil {
		return err
	}
	return u.setAttributes(name, u.headerOf(info))
}

// setAttributes changes the owner first, since that clears set-id bits and file capabilities.
func (u *unpacker) setAttributes(name string, header *tar.Header) error {
	file := u.dir + name
	if u.owners {
		err := unix.Lchown(file, header.Uid, header.Gid)
		if errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("its owner %d:%d is beyond this user's subordinate ids; "+
				"widen the ranges in /etc/subuid and /etc/subgid", header.Uid, header.Gid)
		}
		if err != nil {
			return err
		}
	}
	if err := setXattrs(file, header); err != nil {
		return err
	}
	if header.Typeflag != tar.TypeSymlink {
		if err := unix.Chmod(file, uint32(header.Mode&0o7777)); err != nil {
			return err
		}
	}
	modified, err := unix.TimeToTimespec(header.ModTime)
	if err != nil || header.ModTime.IsZero() {
		modified = unix.Timespec{}
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, file, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

// setXattrs keeps file capabilities, ACLs and user attributes.
// The rest are dropped, since they would instruct the host's kernel, as overlay's do.
func setXattrs(file string, header *tar.Header) error {
	for record, value := range header.PAXRecords {
		attribute, ok := strings.CutPrefix(record, xattrRecord)
		users := strings.HasPrefix(attribute, "user.") && !strings.HasPrefix(attribute, userOverlay)
		wanted := users || attribute == "security.capability" || strings.HasPrefix(attribute, "system.posix_acl_")
		if !ok || !wanted {
			continue
		}
		err := unix.Lsetxattr(file, attribute, []byte(value), 0)
		if err != nil && !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.EPERM) {
			return fmt.Errorf("set attribute %q: %w", attribute, err)
		}
	}
	return nil
}
