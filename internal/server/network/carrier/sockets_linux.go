package carrier

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

// Each carrier process listens on run/carrier-NUMBER-FINGERPRINT.sock. The newest has the highest number.
const socketPrefix = "carrier-"

// MaxDraining is how many replaced carriers may run at once. A further upgrade waits for one of them to end.
const MaxDraining = 8

// greetingLimit is how long List waits for each carrier.
const greetingLimit = 2 * time.Second

type socketName struct {
	number      int64
	fingerprint string
}

func (s socketName) path(dataDir string) string {
	return filepath.Join(keeper.RunDir(dataDir), fmt.Sprintf("%s%d-%s.sock", socketPrefix, s.number, s.fingerprint))
}

func fingerprintOf(settings Settings) (string, error) {
	identity, err := identity(settings)
	return fmt.Sprintf("%.8x", sha256.Sum256(identity)), err
}

// socketsIn lists the oldest first.
func socketsIn(dataDir string) (names []socketName, err error) {
	entries, err := os.ReadDir(keeper.RunDir(dataDir))
	for _, entry := range entries {
		var name socketName
		text := strings.TrimSuffix(entry.Name(), ".sock")
		if _, err := fmt.Sscanf(text, socketPrefix+"%d-%s", &name.number, &name.fingerprint); err == nil {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b socketName) int { return cmp.Compare(a.number, b.number) })
	return names, err
}

func isGone(dialErr error) bool {
	return errors.Is(dialErr, syscall.ECONNREFUSED) || errors.Is(dialErr, syscall.ENOENT)
}

// Status describes a carrier process.
type Status struct {
	PID int `json:"pid"`
	// Connections counts the clients' open TCP connections.
	Connections int64 `json:"connections"`
	// DrainingUntil is set for one that has been replaced, and only keeps its open connections.
	DrainingUntil time.Time `json:"drainingUntil,omitzero"`
	// Silent is set for one that does not answer.
	Silent bool `json:"silent,omitempty"`
	// Outdated is set by MarkOutdated.
	Outdated bool `json:"outdated,omitempty"`
}

// MarkOutdated marks the carriers that are known to run another binary than the server does.
func MarkOutdated(all []Status, serverPID int) {
	binaryOf := func(pid int) (os.FileInfo, error) { return os.Stat(fmt.Sprintf("/proc/%d/exe", pid)) }
	server, err := binaryOf(serverPID)
	if err != nil {
		return // there is no server at this moment
	}
	for i := range all {
		binary, err := binaryOf(all[i].PID)
		all[i].Outdated = err == nil && !os.SameFile(binary, server)
	}
}

// List asks the carrier processes of a running cluster how they are. The oldest comes first.
func List(dataDir string) (all []Status, err error) {
	names, err := socketsIn(dataDir)
	for _, name := range names {
		conn, dialErr := wire.Dial(name.path(dataDir))
		if isGone(dialErr) {
			continue
		} else if dialErr != nil {
			return nil, dialErr
		}
		all = append(all, ask(conn))
	}
	return all, err
}

func ask(conn wire.Conn) Status {
	defer conn.Close()
	pid, _ := conn.PeerPID() // 0 where the caller cannot see the process
	_ = conn.SetDeadline(time.Now().Add(greetingLimit))
	var greeting feed.Greeting
	_, err := conn.Receive(&greeting)
	return Status{
		PID: pid, Connections: greeting.Connections, DrainingUntil: greeting.DrainingUntil, Silent: err != nil,
	}
}
