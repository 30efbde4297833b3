package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Family returns a process and all its descendants.
func Family(pid int) []int {
	found := []int{pid}
	for i := 0; i < len(found); i++ {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", found[i]))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(child)
				found = append(found, pid)
			}
		}
	}
	return found
}

// Traces returns the directories of a process's family under /proc,
// and of the cgroups that they are in and this process is not.
func Traces(pid int) (dirs []string) {
	own, _ := os.ReadFile("/proc/self/cgroup")
	for _, pid := range Family(pid) {
		dirs = append(dirs, fmt.Sprint("/proc/", pid))
		theirs, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
		for line := range strings.Lines(string(theirs)) {
			if !strings.Contains(string(own), line) {
				parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
				dirs = append(dirs, filepath.Join("/sys/fs/cgroup", parts[1], parts[2]))
			}
		}
	}
	return dirs
}

// Existing returns the paths that exist.
func Existing(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

// ProcValue reads a number from one of a process's "Key: value" files, or 0 if the process has ended.
func ProcValue(pid int, file, key string) (value int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if _, rest, found := strings.Cut(string(text), "\n"+key+":"); found {
		value, _ = strconv.Atoi(strings.Fields(rest)[0])
	}
	return value
}
