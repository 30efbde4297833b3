// Package wire carries messages and descriptors between the keeper, its
// clients and the helpers that it starts.
//
// It imports only the standard library and x/sys, so that they start quickly.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 256 << 20
	// MaxDescriptors is the most that one message carries.
	MaxDescriptors = 64
)

// Conn exchanges JSON messages, each preceded by its length. Descriptors are
// plain numbers, since an os.File would wake its holder whenever a socket that
// it merely keeps becomes readable.
type Conn struct{ *net.UnixConn }

// Pair returns a connection, and its other end for a child to inherit.
func Pair() (Conn, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Conn{}, -1, os.NewSyscallError("socketpair", err)
	}
	conn, err := Adopt(fds[0])
	if err != nil {
		Close(fds[1])
		return Conn{}, -1, err
	}
	return conn, fds[1], nil
}

// Adopt takes over a socket descriptor, which no child will inherit.
func Adopt(fd int) (Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return Conn{}, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return Conn{}, fmt.Errorf("descriptor %d is not a Unix socket", fd)
	}
	return Conn{unixConn}, nil
}

// Dial connects to a socket whose path may have any length.
func Dial(path string) (conn Conn, err error) {
	err = withShortPath(path, func(address *net.UnixAddr) (err error) {
		conn.UnixConn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

// Listen creates a socket whose path may have any length.
func Listen(path string) (listener *net.UnixListener, err error) {
	err = withShortPath(path, func(address *net.UnixAddr) (err error) {
		if listener, err = net.ListenUnix("unix", address); err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return err
	})
	return listener, err
}

// withShortPath gets round the limit of 108 bytes on a socket's address.
func withShortPath(path string, use func(*net.UnixAddr) error) error {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: filepath.Dir(path), Err: err}
	}
	defer Close(dir)
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))})
}

// Send writes one message with copies of fds.
func (c Conn) Send(message any, fds ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	n, _, err := c.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = c.Write(frame[n:])
	}
	return err
}

// Receive reads one message. The caller owns the descriptors.
func (c Conn) Receive(message any) ([]int, error) {
	var header [4]byte
	n, fds, err := c.ReadWithDescriptors(header[:])
	if err == nil {
		_, err = io.ReadFull(c, header[n:])
	}
	if err == nil {
		err = c.readBody(binary.BigEndian.Uint32(header[:]), message)
	}
	if err != nil {
		Close(fds...)
		return nil, err
	}
	return fds, nil
}

func (c Conn) readBody(size uint32, message any) error {
	if size > maxMessage {
		return fmt.Errorf("message of %d bytes is over the limit of %d", size, maxMessage)
	}
	body, err := io.ReadAll(io.LimitReader(c, int64(size)))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

// ReadWithDescriptors reads raw bytes and the descriptors that came with them.
func (c Conn) ReadWithDescriptors(data []byte) (n int, fds []int, err error) {
	control := make([]byte, unix.CmsgSpace(4*MaxDescriptors))
	n, controlLen, _, _, err := c.ReadMsgUnix(data, control)
	if err != nil {
		return 0, nil, err
	}
	if n == 0 {
		return 0, nil, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLen])
	for _, message := range messages {
		if rights, err := unix.ParseUnixRights(&message); err == nil {
			fds = append(fds, rights...)
		}
	}
	return n, fds, err
}

// PeerPID returns the process at the other end, as the caller's PID namespace numbers it.
func (c Conn) PeerPID() (pid int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	if controlErr := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}); controlErr != nil {
		return 0, controlErr
	}
	if err != nil {
		return 0, err
	}
	return int(credentials.Pid), nil
}
