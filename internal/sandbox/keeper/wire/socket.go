package wire

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const socketType = unix.SOCK_STREAM | unix.SOCK_CLOEXEC

// Pair returns a connection, and its other end for a child to inherit.
func Pair() (Conn, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, socketType, 0)
	if err != nil {
		return Conn{}, -1, os.NewSyscallError("socketpair", err)
	}
	return Conn{Pollable(fds[0])}, fds[1], nil
}

// Dial connects to a socket whose path may have any length.
func Dial(path string) (Conn, error) {
	socket, err := openSocket("connect to", path, unix.Connect)
	return Conn{socket}, err
}

// Listener accepts connections.
type Listener struct{ *os.File }

// Listen creates a socket whose path may have any length.
func Listen(path string) (Listener, error) {
	socket, err := openSocket("listen on", path, func(fd int, address unix.Sockaddr) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
	return Listener{socket}, err
}

// openSocket goes through the directory's descriptor, since an address has only 108 bytes.
func openSocket(action, path string, use func(int, unix.Sockaddr) error) (*os.File, error) {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: action, Path: path, Err: err}
	}
	defer Close(dir)
	socket, err := unix.Socket(unix.AF_UNIX, socketType, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	address := &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))}
	if err := uninterrupted(func() error { return use(socket, address) }); err != nil {
		Close(socket)
		return nil, &os.PathError{Op: action, Path: path, Err: err}
	}
	return Pollable(socket), nil
}

// Accept waits for the next connection.
func (l Listener) Accept() (conn Conn, err error) {
	err = whenReady(l.File, syscall.RawConn.Read, func(fd int) error {
		accepted, _, err := unix.Accept4(fd, unix.SOCK_CLOEXEC)
		if err == nil {
			conn.File = Pollable(accepted)
		}
		return err
	})
	return conn, err
}

// CloseWrite tells the other end that nothing more will come.
func (c Conn) CloseWrite() error {
	return WithDescriptor(c, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) })
}

// PeerPID returns the process at the other end, as the caller's PID namespace numbers it.
func (c Conn) PeerPID() (pid int, err error) {
	err = WithDescriptor(c, func(fd int) error {
		credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			pid = int(credentials.Pid)
		}
		return err
	})
	return pid, err
}

// WithDescriptor calls use while file is sure to stay open, and leaves its mode alone.
func WithDescriptor(file syscall.Conn, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) }); controlErr != nil {
		return controlErr
	}
	return err
}

// whenReady repeats call, waiting in between, for as long as it would block.
func whenReady(file *os.File, wait func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if waitErr := wait(raw, func(fd uintptr) bool {
		err = uninterrupted(func() error { return call(int(fd)) })
		return !errors.Is(err, unix.EAGAIN)
	}); waitErr != nil {
		return waitErr
	}
	return err
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
