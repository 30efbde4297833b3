// Package wire carries messages and descriptors between the keeper, its
// clients and the helpers that it starts.
//
// It imports only the standard library and x/sys, so that helpers start quickly.
// That excludes net, which Go initialises after some 200 other packages.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 256 << 20
	// maxDescriptors is the most that one message carries.
	maxDescriptors = 64
)

// Conn exchanges JSON messages, each preceded by its length. Descriptors are
// plain numbers, since an os.File would wake its holder whenever a socket that
// it merely keeps becomes readable.
type Conn struct{ *os.File }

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
	var n int
	err = whenReady(c.File, syscall.RawConn.Write, func(fd int) (err error) {
		n, err = unix.SendmsgN(fd, frame, rights, nil, unix.MSG_NOSIGNAL)
		return err
	})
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
	control := make([]byte, unix.CmsgSpace(4*maxDescriptors))
	var controlLen int
	err = whenReady(c.File, syscall.RawConn.Read, func(fd int) (err error) {
		n, controlLen, _, _, err = unix.Recvmsg(fd, data, control, unix.MSG_CMSG_CLOEXEC)
		return err
	})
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
