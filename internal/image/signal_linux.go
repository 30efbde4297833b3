package image

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The C library keeps the first two real-time signals for itself.
const firstRealTime, lastRealTime = 34, 64

// Signal is the image's stop signal, or SIGTERM if it names none.
func (i Image) Signal() (syscall.Signal, error) {
	if i.StopSignal == "" {
		return syscall.SIGTERM, nil
	}
	name := strings.TrimPrefix(strings.ToUpper(i.StopSignal), "SIG")
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal, nil
	}
	base := 0
	if offset, ok := strings.CutPrefix(name, "RTMIN"); ok {
		base, name = firstRealTime, offset
	} else if offset, ok := strings.CutPrefix(name, "RTMAX"); ok {
		base, name = lastRealTime, offset
	}
	if name == "" {
		name = "0"
	}
	if n, err := strconv.Atoi(name); err == nil && base+n > 0 && base+n <= lastRealTime {
		return syscall.Signal(base + n), nil
	}
	return syscall.SIGTERM, fmt.Errorf("the image's stop signal %q is not a signal", i.StopSignal)
}
