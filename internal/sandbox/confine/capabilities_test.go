package confine

import (
	"slices"
	"testing"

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
	blocked := BlockedSyscalls([]string{sysAdmin})
	if slices.Contains(blocked, "mount") || !slices.Contains(blocked, "keyctl") ||
		!slices.Contains(BlockedSyscalls(nil), "mount") {
		t.Errorf("with %s these are blocked: %v", sysAdmin, blocked)
	}
}
