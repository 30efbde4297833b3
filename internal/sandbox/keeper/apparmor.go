package keeper

import (
	"os"
	"strings"
)

// UserNamespaceRemedy tells the user how to allow user namespaces.
const UserNamespaceRemedy = "run as root, or allow user namespaces"

// userNamespaceAdvice is UserNamespaceRemedy with the way to do so on this machine.
func userNamespaceAdvice() string {
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
	if strings.TrimSpace(string(restricted)) != "1" {
		return UserNamespaceRemedy + ": see the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone"
	}
	self, _ := os.Executable()
	return UserNamespaceRemedy + ". Ubuntu allows them to a program that has an AppArmor profile:\n\n  " +
		profileCommand(self) + "\n\nOr allow them to every program until the next boot, with " +
		"`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
}

// profileCommand leaves out a path that a shell or AppArmor would read as more than a name.
func profileCommand(program string) string {
	const plain = "abcdefghijklmnopqrstuvwxyz0123456789/._+-"
	if program == "" || strings.Trim(strings.ToLower(program), plain) != "" {
		program = "/PATH/TO/evenkeel"
	}
	const file = "/etc/apparmor.d/evenkeel-local"
	return "echo 'abi <abi/4.0>, profile evenkeel-local " + program + " flags=(unconfined) { userns, }' | " +
		"sudo tee " + file + " && sudo apparmor_parser -r " + file
}
