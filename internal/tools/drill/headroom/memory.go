package headroom

import (
	"math"
	"os"
	"strconv"
	"strings"
)

// FreeMemory is how many more bytes this process's children can use. It is the largest int64 if that is unknown.
func FreeMemory() int64 {
	read := func(path string) string {
		text, _ := os.ReadFile(path) // a missing file sets no limit
		return string(text)
	}
	free := int64(math.MaxInt64)
	if kilobytes, known := figureOf(read("/proc/meminfo"), "MemAvailable:"); known {
		free = kilobytes << 10
	}
	// In a container, the top of the hierarchy is the container's own cgroup.
	const v2, v1 = "/sys/fs/cgroup/memory.", "/sys/fs/cgroup/memory/memory."
	return min(free,
		leftInCgroup(read(v2+"max"), read(v2+"stat"), "anon"),
		leftInCgroup(read(v1+"limit_in_bytes"), read(v1+"stat"), "total_rss"))
}

// leftInCgroup does not count the page cache, which gives way.
func leftInCgroup(limit, stat, usedName string) int64 {
	most, err := strconv.ParseInt(strings.TrimSpace(limit), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	used, _ := figureOf(stat, usedName)
	return most - used
}

func figureOf(table, name string) (figure int64, found bool) {
	for line := range strings.Lines(table) {
		if columns := strings.Fields(line); len(columns) > 1 && columns[0] == name {
			figure, err := strconv.ParseInt(columns[1], 10, 64)
			return figure, err == nil
		}
	}
	return 0, false
}
