//go:build !linux

package proxy

import (
	"errors"
	"syscall"
)

func recvNow(fd uintptr, p []byte) (int, syscall.Errno) { return callNow(syscall.Read, fd, p) }

const sendMore = 0

func sendNow(fd uintptr, p []byte, _ uintptr) (int, syscall.Errno) {
	return callNow(syscall.Write, fd, p)
}

func callNow(call func(int, []byte) (int, error), fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, err := call(int(fd), p)
		errno, _ := errors.AsType[syscall.Errno](err)
		if errno != syscall.EINTR {
			return max(n, 0), errno
		}
	}
}
