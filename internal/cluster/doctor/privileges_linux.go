package doctor

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const containerRemedy = "run the container with --privileged (in GitLab, `privileged = true` for the runner); " +
	"or give it SYS_ADMIN, NET_ADMIN and SYS_PTRACE, and no seccomp or AppArmor profile"

// checkCapabilities covers those that root needs and that a container does not get by default.
func checkCapabilities() Check {
	check := Check{Name: "capabilities", Status: Limited, Remedy: containerRemedy}
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil {
		return check.outcome("", err)
	}
	var missing, effects []string
	for _, need := range []struct {
		bit          int
		name, effect string
		status       Status
	}{
		{unix.CAP_SYS_ADMIN, "SYS_ADMIN", "no namespace or mount can be made", Broken},
		{unix.CAP_NET_ADMIN, "NET_ADMIN", "pods get no network", Broken},
		{unix.CAP_SYS_PTRACE, "SYS_PTRACE", "an image may fail to start as another user than root", Limited},
	} {
		if held[0].Effective&(1<<need.bit) != 0 {
			continue
		}
		missing, effects = append(missing, need.name), append(effects, need.effect)
		if need.status == Broken {
			check.Status = Broken
		}
	}
	if len(missing) == 0 {
		return check.outcome("root has SYS_ADMIN, NET_ADMIN and SYS_PTRACE", nil)
	}
	check.Effect = strings.Join(effects, "; ")
	return check.outcome("", fmt.Errorf("root lacks %s", strings.Join(missing, ", ")))
}

// hasSystemd is the test of sd_booted(3). A container usually fails it.
func hasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}
