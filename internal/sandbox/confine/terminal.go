package confine

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// OpenTerminal makes a terminal in the container that the caller is in, sends
// its master side to the keeper, and returns the other side.
func OpenTerminal(keeper wire.Conn, owner uint32, size unix.Winsize) (int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return -1, fmt.Errorf("open a terminal: %w", err)
	}
	defer wire.Close(master)
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return -1, fmt.Errorf("unlock the terminal: %w", err)
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return -1, fmt.Errorf("open the terminal's other side: %w", errno)
	}
	_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &size)
	_ = unix.Fchown(int(slave), int(owner), -1)
	return int(slave), keeper.Send(wire.Report{}, master)
}
