package proxy

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A call on a non-blocking socket never sleeps, so these do not tell Go's scheduler of it. Sending to a pod runs the
// pod's side of the network too, which lasts long enough for the scheduler to hand the processor to another thread.

func recvNow(fd uintptr, p []byte) (int, syscall.Errno) { return callNow(unix.SYS_RECVFROM, fd, p, 0) }

// sendMore makes sendNow keep the last packet back, for whatever follows.
const sendMore = unix.MSG_MORE

func sendNow(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	return callNow(unix.SYS_SENDTO, fd, p, flags|unix.MSG_NOSIGNAL)
}

func callNow(call, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(
			call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags|unix.MSG_DONTWAIT, 0, 0)
		switch errno {
		case 0:
			return int(n), 0
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}
