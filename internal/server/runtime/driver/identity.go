package driver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// DefaultPath is a container's PATH unless its spec has one.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Process works out the container's user, capabilities and environment, with
// the accounts of the file system at rootfs.
func (p Plan) Process(rootfs string) (confine.Process, error) {
	security := p.Spec.Security
	process := confine.Process{
		Argv:            p.Spec.Argv,
		Env:             slices.Clone(p.Spec.Env),
		Dir:             cmp.Or(p.Spec.WorkingDir, "/"),
		NoNewPrivileges: security.NoNewPrivileges,
		Seccomp:         security.Seccomp && !security.Privileged,
	}
	if len(process.Argv) == 0 {
		return process, errors.New("no command specified: give the container a command")
	}
	if i := slices.IndexFunc(process.Env, func(entry string) bool { return strings.ContainsRune(entry, 0) }); i >= 0 {
		name, _, _ := strings.Cut(process.Env[i], "=")
		return process, fmt.Errorf(
			"the environment variable %q contains a NUL byte; mount binary data as a file instead", name)
	}
	who, err := identify(security, readAccounts(rootfs, "etc/passwd"), readAccounts(rootfs, "etc/group"))
	if err == nil && p.Rootless {
		err = who.checkMapped()
	}
	if err != nil {
		return process, err
	}
	process.UID, process.GID, process.Groups = who.uid, who.gid, who.groups
	process.Capabilities, err = confine.Capabilities(security.AddCapabilities,
		security.DropCapabilities, security.Privileged)
	if err != nil {
		return process, err
	}
	setDefault(&process, "PATH", DefaultPath)
	setDefault(&process, "HOSTNAME", p.Hostname)
	setDefault(&process, "HOME", who.home)
	if p.Spec.TTY {
		setDefault(&process, "TERM", "xterm")
	}
	return process, nil
}

func setDefault(process *confine.Process, name, value string) {
	if _, found := process.Getenv(name); !found {
		process.Env = append(slices.Clip(process.Env), name+"="+value)
	}
}

// account is a line of /etc/passwd or /etc/group.
type account struct {
	name string
	id   uint32
	// rest begins with a user's group id, or a group's members.
	rest []string
}

// readAccounts trusts nothing in an image: the file may be a link, a pipe or huge.
func readAccounts(rootfs, name string) []account {
	root, err := os.Open(rootfs)
	if err != nil {
		return nil
	}
	defer root.Close()
	place, err := openBelow(root, name, unix.RESOLVE_IN_ROOT)
	if err != nil {
		return nil
	}
	defer place.Close()
	if info, err := place.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(descriptorPath(place))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 8<<20))
	return parseAccounts(string(text))
}

func parseAccounts(text string) []account {
	var accounts []account
	for line := range strings.Lines(text) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) >= 4 {
			if id, ok := parseID(fields[2]); ok {
				accounts = append(accounts, account{fields[0], id, fields[3:]})
			}
		}
	}
	return accounts
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	// The highest number means "leave unchanged" to the kernel.
	if err != nil || id == math.MaxUint32 {
		return 0, false
	}
	return uint32(id), true
}

// findAccount looks up a number, which need not have an account, or a name.
func findAccount(accounts []account, nameOrID string) (account, bool) {
	id, numeric := parseID(nameOrID)
	matches := func(a account) bool { return a.name == nameOrID }
	if numeric {
		matches = func(a account) bool { return a.id == id }
	}
	if i := slices.IndexFunc(accounts, matches); i >= 0 {
		return accounts[i], true
	}
	return account{id: id}, numeric
}

type identity struct {
	uid, gid uint32
	groups   []uint32
	home     string
}

func identify(security runtime.Security, users, groups []account) (identity, error) {
	userName, groupName, _ := strings.Cut(security.ImageUser, ":")
	if security.UID != nil {
		userName, groupName = strconv.FormatInt(*security.UID, 10), ""
	}
	user, ok := findAccount(users, cmp.Or(userName, "0"))
	if !ok {
		return identity{}, fmt.Errorf("the user %q is not in the container's /etc/passwd", userName)
	}
	who := identity{uid: user.id, home: "/"}
	if len(user.rest) >= 3 {
		who.gid, _ = parseID(user.rest[0])
		who.home = cmp.Or(user.rest[2], who.home)
	}
	if security.GID != nil {
		groupName = strconv.FormatInt(*security.GID, 10)
	}
	if groupName != "" {
		group, ok := findAccount(groups, groupName)
		if !ok {
			return identity{}, fmt.Errorf("the group %q is not in the container's /etc/group", groupName)
		}
		who.gid = group.id
	}
	who.groups = []uint32{who.gid}
	for _, group := range groups {
		if !security.StrictGroups && user.name != "" && slices.Contains(strings.Split(group.rest[0], ","), user.name) {
			who.groups = append(who.groups, group.id)
		}
	}
	for _, gid := range security.Groups {
		who.groups = append(who.groups, uint32(gid))
	}
	slices.Sort(who.groups)
	who.groups = slices.Compact(who.groups)
	return who, nil
}

// checkMapped fails if the keeper's user namespace lacks one of the ids.
func (who identity) checkMapped() error {
	check := func(kind, file string, id uint32) error {
		count := mappedIDs(file)
		if uint64(id) < count {
			return nil
		}
		reason := fmt.Sprintf("only ids below %d are mapped; widen this user's ranges in /etc/subuid and /etc/subgid",
			count)
		if count == 1 {
			reason = "evenkeel has no subordinate ids; install the package uidmap and give this user ranges in " +
				"/etc/subuid and /etc/subgid"
		}
		return fmt.Errorf("cannot run as %s %d without root: %s, then run `evenkeel down` and `evenkeel up`",
			kind, id, reason)
	}
	if err := check("user", "/proc/self/uid_map", who.uid); err != nil {
		return err
	}
	return check("group", "/proc/self/gid_map", slices.Max(who.groups))
}

// mappedIDs counts the ids of the keeper's namespace, which run from 0 up.
func mappedIDs(file string) (total uint64) {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		var inside, outside, count uint64
		_, _ = fmt.Sscan(line, &inside, &outside, &count)
		total += count
	}
	return total
}
