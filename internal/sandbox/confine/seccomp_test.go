package confine

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// Each call is harmless or invalid, so an error other than the filter's shows that the kernel received it.
func TestRuntimeDefaultFiltersByCallAndArgument(t *testing.T) {
	runtime.LockOSThread() // never unlocked, so the filtered thread ends with the test
	testkit.Must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	testkit.Must(t, installSeccomp([]string{"CAP_SYS_CHROOT"}))
	const invalid = 0xfff
	for name, tt := range map[string]struct {
		call, first, second uintptr
		want                unix.Errno
	}{
		"a listed call":                  {unix.SYS_GETPID, 0, 0, 0},
		"an unlisted call":               {unix.SYS_KEYCTL, invalid, 0, unix.EPERM},
		"with its capability":            {unix.SYS_CHROOT, 0, 0, unix.EFAULT},
		"without its capability":         {unix.SYS_UNSHARE, 0, 0, unix.EPERM},
		"a socket family in a range":     {unix.SYS_SOCKET, unix.AF_INET, invalid, unix.EINVAL},
		"a listed socket family":         {unix.SYS_SOCKET, unix.AF_NETLINK, invalid, unix.EINVAL},
		"an unlisted socket family":      {unix.SYS_SOCKET, unix.AF_VSOCK, invalid, unix.EPERM},
		"clone":                          {unix.SYS_CLONE, unix.CLONE_THREAD, 0, unix.EINVAL},
		"clone into a namespace":         {unix.SYS_CLONE, unix.CLONE_THREAD | unix.CLONE_NEWUSER, 0, unix.EPERM},
		"clone3, whose flags are hidden": {unix.SYS_CLONE3, 0, 0, unix.ENOSYS},
		"a call newer than the profile":  {invalid, 0, 0, unix.ENOSYS},
	} {
		if _, _, got := unix.RawSyscall(tt.call, tt.first, tt.second, 0); got != tt.want {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
