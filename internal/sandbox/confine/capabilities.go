package confine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// capabilityNames is indexed by the kernel's numbers.
var capabilityNames = strings.Fields(`
	CAP_CHOWN CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID CAP_SETUID
	CAP_SETPCAP CAP_LINUX_IMMUTABLE CAP_NET_BIND_SERVICE CAP_NET_BROADCAST CAP_NET_ADMIN CAP_NET_RAW CAP_IPC_LOCK CAP_IPC_OWNER
	CAP_SYS_MODULE CAP_SYS_RAWIO CAP_SYS_CHROOT CAP_SYS_PTRACE CAP_SYS_PACCT CAP_SYS_ADMIN CAP_SYS_BOOT CAP_SYS_NICE
	CAP_SYS_RESOURCE CAP_SYS_TIME CAP_SYS_TTY_CONFIG CAP_MKNOD CAP_LEASE CAP_AUDIT_WRITE CAP_AUDIT_CONTROL CAP_SETFCAP
	CAP_MAC_OVERRIDE CAP_MAC_ADMIN CAP_SYSLOG CAP_WAKE_ALARM CAP_BLOCK_SUSPEND CAP_AUDIT_READ CAP_PERFMON CAP_BPF
	CAP_CHECKPOINT_RESTORE`)

var usualCapabilities = strings.Fields(`
	CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID CAP_SETUID CAP_SETPCAP
	CAP_NET_BIND_SERVICE CAP_NET_RAW CAP_SYS_CHROOT CAP_MKNOD CAP_AUDIT_WRITE CAP_SETFCAP`)

// Capabilities applies a securityContext's lists to a container's usual set.
// Adding one that this process cannot pass on is an error.
func Capabilities(add, drop []string, privileged bool) ([]string, error) {
	add, err := canonicalNames(add)
	if err != nil {
		return nil, err
	}
	if drop, err = canonicalNames(drop); err != nil {
		return nil, err
	}
	const all = "CAP_ALL"
	var granted []string
	for number, name := range capabilityNames {
		held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(number), 0, 0, 0)
		byName := slices.Contains(add, name)
		inBaseSet := slices.Contains(usualCapabilities, name) || slices.Contains(add, all)
		byDefault := inBaseSet && !slices.Contains(drop, all)
		wanted := byName || byDefault
		if slices.Contains(drop, name) {
			wanted = false
		}
		wanted = wanted || privileged
		switch {
		case wanted && held == 1:
			granted = append(granted, name)
		case wanted && byName:
			return nil, fmt.Errorf(
				"securityContext.capabilities.add: evenkeel does not have %s itself, so it cannot grant it", name)
		}
	}
	return granted, nil
}

func canonicalNames(names []string) ([]string, error) {
	canonical := make([]string, len(names))
	for i, name := range names {
		canonical[i] = "CAP_" + strings.TrimPrefix(strings.ToUpper(name), "CAP_")
		if canonical[i] != "CAP_ALL" && !slices.Contains(capabilityNames, canonical[i]) {
			return nil, fmt.Errorf("securityContext.capabilities: Linux has no capability %q; see capabilities(7)",
				name)
		}
	}
	return canonical, nil
}

// boundCapabilities leaves the thread's own capabilities until its next exec,
// at which root gets the bounding set and anybody else nothing.
func boundCapabilities(keep []string) error {
	for number := 0; ; number++ {
		if number < len(capabilityNames) && slices.Contains(keep, capabilityNames[number]) {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(number), 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the kernel's last
		} else if err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return unix.Capset(&header, &sets[0])
}
