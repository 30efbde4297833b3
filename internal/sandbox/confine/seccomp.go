package confine

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guardedCall is a system call that the RuntimeDefault profile refuses.
type guardedCall struct {
	name   string
	number uint32
	// unlockedBy is the capability with which the call is allowed, if there is one.
	unlockedBy string
}

const sysAdmin = "CAP_SYS_ADMIN"

var guardedCalls = []guardedCall{
	{"add_key", unix.SYS_ADD_KEY, ""},
	{"keyctl", unix.SYS_KEYCTL, ""},
	{"request_key", unix.SYS_REQUEST_KEY, ""},
	{"io_uring_setup", unix.SYS_IO_URING_SETUP, ""},
	{"io_uring_enter", unix.SYS_IO_URING_ENTER, ""},
	{"io_uring_register", unix.SYS_IO_URING_REGISTER, ""},
	{"kexec_load", unix.SYS_KEXEC_LOAD, ""},
	{"kexec_file_load", unix.SYS_KEXEC_FILE_LOAD, ""},
	{"migrate_pages", unix.SYS_MIGRATE_PAGES, ""},
	{"move_pages", unix.SYS_MOVE_PAGES, ""},
	{"pivot_root", unix.SYS_PIVOT_ROOT, ""},
	{"swapon", unix.SYS_SWAPON, ""},
	{"swapoff", unix.SYS_SWAPOFF, ""},
	{"userfaultfd", unix.SYS_USERFAULTFD, ""},

	{"bpf", unix.SYS_BPF, sysAdmin},
	{"fanotify_init", unix.SYS_FANOTIFY_INIT, sysAdmin},
	{"fsconfig", unix.SYS_FSCONFIG, sysAdmin},
	{"fsmount", unix.SYS_FSMOUNT, sysAdmin},
	{"fsopen", unix.SYS_FSOPEN, sysAdmin},
	{"fspick", unix.SYS_FSPICK, sysAdmin},
	{"mount", unix.SYS_MOUNT, sysAdmin},
	{"mount_setattr", unix.SYS_MOUNT_SETATTR, sysAdmin},
	{"move_mount", unix.SYS_MOVE_MOUNT, sysAdmin},
	{"open_tree", unix.SYS_OPEN_TREE, sysAdmin},
	{"perf_event_open", unix.SYS_PERF_EVENT_OPEN, sysAdmin},
	{"quotactl", unix.SYS_QUOTACTL, sysAdmin},
	{"setdomainname", unix.SYS_SETDOMAINNAME, sysAdmin},
	{"sethostname", unix.SYS_SETHOSTNAME, sysAdmin},
	{"setns", unix.SYS_SETNS, sysAdmin},
	{"umount2", unix.SYS_UMOUNT2, sysAdmin},
	{"unshare", unix.SYS_UNSHARE, sysAdmin},

	{"acct", unix.SYS_ACCT, "CAP_SYS_PACCT"},
	{"chroot", unix.SYS_CHROOT, "CAP_SYS_CHROOT"},
	{"clock_settime", unix.SYS_CLOCK_SETTIME, "CAP_SYS_TIME"},
	{"settimeofday", unix.SYS_SETTIMEOFDAY, "CAP_SYS_TIME"},
	{"delete_module", unix.SYS_DELETE_MODULE, "CAP_SYS_MODULE"},
	{"finit_module", unix.SYS_FINIT_MODULE, "CAP_SYS_MODULE"},
	{"init_module", unix.SYS_INIT_MODULE, "CAP_SYS_MODULE"},
	{"kcmp", unix.SYS_KCMP, "CAP_SYS_PTRACE"},
	{"pidfd_getfd", unix.SYS_PIDFD_GETFD, "CAP_SYS_PTRACE"},
	{"open_by_handle_at", unix.SYS_OPEN_BY_HANDLE_AT, "CAP_DAC_READ_SEARCH"},
	{"reboot", unix.SYS_REBOOT, "CAP_SYS_BOOT"},
	{"syslog", unix.SYS_SYSLOG, "CAP_SYSLOG"},
	{"vhangup", unix.SYS_VHANGUP, "CAP_SYS_TTY_CONFIG"},
}

// NamespaceFlags are the flags of clone that the profile refuses without CAP_SYS_ADMIN.
const NamespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

func blockedCalls(capabilities []string) []guardedCall {
	return slices.DeleteFunc(slices.Clone(guardedCalls), func(call guardedCall) bool {
		return slices.Contains(capabilities, call.unlockedBy)
	})
}

// BlockedSyscalls names the calls that fail with EPERM under the RuntimeDefault profile.
func BlockedSyscalls(capabilities []string) []string {
	var names []string
	for _, call := range blockedCalls(capabilities) {
		names = append(names, call.name)
	}
	return names
}

func installSeccomp(capabilities []string) error {
	architecture, ok := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64,
	}[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is no profile for %s", runtime.GOARCH)
	}
	const (
		numberOffset, architectureOffset, firstArgumentOffset = 0, 4, 16
		// Calls of the x32 ABI have numbers from here up.
		firstX32Call = 0x40000000
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, operand uint32, ifTrue, ifFalse uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: operand, Jt: ifTrue, Jf: ifFalse}
	}
	refuse := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}

	filter := []unix.SockFilter{
		load(architectureOffset), jump(unix.BPF_JEQ, architecture, 1, 0), refuse(unix.ENOSYS),
		load(numberOffset), jump(unix.BPF_JGE, firstX32Call, 0, 1), refuse(unix.ENOSYS),
	}
	for _, call := range blockedCalls(capabilities) {
		filter = append(filter, jump(unix.BPF_JEQ, call.number, 0, 1), refuse(unix.EPERM))
	}
	if !slices.Contains(capabilities, sysAdmin) {
		filter = append(filter,
			// A filter cannot read clone3's flags; on ENOSYS libraries fall back to clone.
			jump(unix.BPF_JEQ, unix.SYS_CLONE3, 0, 1), refuse(unix.ENOSYS),
			jump(unix.BPF_JEQ, unix.SYS_CLONE, 0, 3), load(firstArgumentOffset),
			jump(unix.BPF_JSET, NamespaceFlags, 0, 1), refuse(unix.EPERM))
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})

	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
