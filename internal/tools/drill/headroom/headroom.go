// Package headroom tells how much processor time this machine has to spare.
package headroom

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// Saturated is the share of spare time below which a machine may starve what runs on it.
const Saturated = 0.1

// Reading is the kernel's account of all processors at one moment. It is empty on a system that keeps none.
type Reading struct {
	Time        time.Time
	idle, total uint64
}

// Read takes a Reading.
func Read() Reading {
	stat, _ := os.ReadFile("/proc/stat")
	reading := parse(string(stat))
	reading.Time = time.Now()
	return reading
}

func parse(stat string) (r Reading) {
	// The columns after steal, the eighth, repeat time that is already counted.
	const idle, iowait, steal = 4, 5, 8
	line, _, _ := strings.Cut(stat, "\n")
	columns := strings.Fields(line)
	for i := 1; i <= steal && i < len(columns); i++ {
		ticks, err := strconv.ParseUint(columns[i], 10, 64)
		if err != nil {
			return Reading{}
		}
		if r.total += ticks; i == idle || i == iowait {
			r.idle += ticks
		}
	}
	return r
}

// SpareSince is the share of processor time that went unused after an earlier reading, or 1 if that is unknown.
func (r Reading) SpareSince(earlier Reading) float64 {
	if r.total <= earlier.total || r.idle < earlier.idle {
		return 1
	}
	return float64(r.idle-earlier.idle) / float64(r.total-earlier.total)
}
