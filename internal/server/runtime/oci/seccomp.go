package oci

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
)

// runtimeDefault is confine's profile in the launcher's terms, so that a container's
// first process and the commands executed in it are held to the same rules.
func runtimeDefault(capabilities []string) *specs.LinuxSeccomp {
	refuse := func(errno unix.Errno, names ...string) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: names, Action: specs.ActErrno, ErrnoRet: new(uint(errno))}
	}
	rules := []specs.LinuxSyscall{refuse(unix.EPERM, confine.BlockedSyscalls(capabilities)...)}
	if !slices.Contains(capabilities, "CAP_SYS_ADMIN") {
		// A filter cannot read clone3's flags; on ENOSYS libraries fall back to clone.
		rules = append(rules, refuse(unix.ENOSYS, "clone3"))
		for flag := uint64(1); flag <= confine.NamespaceFlags; flag <<= 1 {
			if flag&confine.NamespaceFlags != 0 {
				rule := refuse(unix.EPERM, "clone")
				rule.Args = []specs.LinuxSeccompArg{{Op: specs.OpMaskedEqual, Value: flag, ValueTwo: flag}}
				rules = append(rules, rule)
			}
		}
	}
	return &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: rules}
}
