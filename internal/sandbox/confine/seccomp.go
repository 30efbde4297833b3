package confine

import (
	"fmt"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// RuntimeDefault is the seccomp profile of that name for a container with these capabilities.
// It is Docker's default profile, which lists the system calls that are allowed.
func RuntimeDefault(capabilities []string) (*specs.LinuxSeccomp, error) {
	process := &specs.Process{Capabilities: &specs.LinuxCapabilities{Bounding: capabilities}}
	return seccomp.GetDefaultProfile(&specs.Spec{Process: process})
}

// installSeccomp applies RuntimeDefault to the calling thread.
func installSeccomp(capabilities []string) error {
	profile, err := RuntimeDefault(capabilities)
	if err != nil {
		return err
	}
	filter, err := compileSeccomp(profile)
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Offsets in the kernel's struct seccomp_data.
const numberOffset, architectureOffset, argumentsOffset = 0, 4, 16

// compileSeccomp turns a profile into BPF for this machine's own ABI. libseccomp would need cgo.
func compileSeccomp(profile *specs.LinuxSeccomp) ([]unix.SockFilter, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	unknown := result(specs.ActErrno, new(uint(unix.ENOSYS)))
	filter := []unix.SockFilter{
		load(architectureOffset), jump(unix.BPF_JEQ, uint32(native.ID), 1, 0), unknown, load(numberOffset),
	}
	newest := 0
	for _, rule := range profile.Syscalls {
		body, err := compileRule(rule)
		if err != nil {
			return nil, err
		}
		for _, name := range rule.Names {
			if number, exists := native.SyscallNames[name]; exists {
				filter = append(filter, jump(unix.BPF_JEQ, uint32(number), 0, uint8(len(body))))
				filter = append(filter, body...)
				newest = max(newest, number)
			}
		}
	}
	// As under runc, a call newer than the profile gets ENOSYS, so that libraries fall back to an older one.
	refused := result(profile.DefaultAction, profile.DefaultErrnoRet)
	return append(filter, jump(unix.BPF_JGT, uint32(newest), 0, 1), unknown, refused), nil
}

// compileRule returns instructions that give the rule's result, or else go on with the call's number loaded.
// They compare an argument's low 32 bits, which is all that the kernel reads of those that the profile tests.
func compileRule(rule specs.LinuxSyscall) ([]unix.SockFilter, error) {
	matched := result(rule.Action, rule.ErrnoRet)
	if len(rule.Args) == 0 {
		return []unix.SockFilter{matched}, nil
	}
	arg := rule.Args[0]
	var test unix.SockFilter
	switch {
	case len(rule.Args) > 1:
		return nil, fmt.Errorf("the rule for %v tests several arguments, which is not supported", rule.Names)
	case arg.Op == specs.OpEqualTo:
		test = jump(unix.BPF_JEQ, uint32(arg.Value), 0, 1)
	case arg.Op == specs.OpLessThan:
		test = jump(unix.BPF_JGE, uint32(arg.Value), 1, 0)
	case arg.Op == specs.OpMaskedEqual && arg.ValueTwo == 0:
		test = jump(unix.BPF_JSET, uint32(arg.Value), 1, 0)
	default:
		return nil, fmt.Errorf("the rule for %v uses %s, which is not supported", rule.Names, arg.Op)
	}
	return []unix.SockFilter{load(argumentsOffset + 8*uint32(arg.Index)), test, matched, load(numberOffset)}, nil
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, operand uint32, skipIfTrue, skipIfFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: operand, Jt: skipIfTrue, Jf: skipIfFalse}
}

// result allows a call or fails it with errno, which are the profile's only two actions.
func result(action specs.LinuxSeccompAction, errno *uint) unix.SockFilter {
	if action == specs.ActAllow {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	}
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(*errno)}
}
