package keeper

import (
	"encoding/json"
	"strconv"
	"sync"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// heldTable keeps descriptors open, such as those of a pod's namespaces.
// Bind mounts would do too, but every container start would copy them all.
type heldTable struct {
	mu      sync.Mutex
	entries map[string]heldEntry
}

type heldEntry struct {
	Held
	fds []int
}

func newHeldTable() *heldTable { return &heldTable{entries: map[string]heldEntry{}} }

func descriptorPath(fd int) string { return "/proc/1/fd/" + strconv.Itoa(fd) }

// hold takes over fds, in place of any that it had under name.
func (t *heldTable) hold(name string, note json.RawMessage, fds []int) Held {
	entry := heldEntry{Held{Name: name, Note: note}, fds}
	for _, fd := range fds {
		entry.Paths = append(entry.Paths, descriptorPath(fd))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	wire.Close(t.entries[name].fds...)
	t.entries[name] = entry
	return entry.Held
}

func (t *heldTable) drop(name string) {
	t.mu.Lock()
	fds := t.entries[name].fds
	delete(t.entries, name)
	t.mu.Unlock()
	wire.Close(fds...)
}

func (t *heldTable) list() []Held {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []Held
	for _, entry := range t.entries {
		list = append(list, entry.Held)
	}
	return list
}
