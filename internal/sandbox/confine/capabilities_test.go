package confine

import (
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func TestCapabilityNumbersAreTheKernels(t *testing.T) {
	for name, number := range map[string]int{
		"CAP_NET_ADMIN": unix.CAP_NET_ADMIN,
		"CAP_SYS_ADMIN": unix.CAP_SYS_ADMIN,
		"CAP_SETFCAP":   unix.CAP_SETFCAP,
		"CAP_BPF":       unix.CAP_BPF,
	} {
		if got := slices.Index(capabilityNames, name); got != number {
			t.Errorf("%s is %d, want %d", name, got, number)
		}
	}
}

func TestDroppingByNameBeatsAdding(t *testing.T) {
	got, err := Capabilities([]string{"chown", "CAP_KILL"}, []string{"ALL", "KILL"}, false)
	if err != nil || !slices.Equal(got, []string{"CAP_CHOWN"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestACapabilityUnlocksItsCalls(t *testing.T) {
	allows := func(call string, capabilities ...string) bool {
		profile, _ := RuntimeDefault(capabilities)
		return slices.ContainsFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool {
			return rule.Action == specs.ActAllow && slices.Contains(rule.Names, call)
		})
	}
	if !allows("mount", "CAP_SYS_ADMIN") || allows("keyctl", "CAP_SYS_ADMIN") || allows("mount") {
		t.Error("mount must need CAP_SYS_ADMIN, and keyctl be refused even with it")
	}
}
