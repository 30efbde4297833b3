package store

import "slices"

const (
	// HistoryLength is how many changes of each resource a watch may fall behind.
	HistoryLength = 2048
	// HistoryBytes bounds the memory that replaced and deleted objects hold, over all resources.
	HistoryBytes = 32 << 20
)

// history is one resource's recent changes.
type history struct {
	changes []Change      // only ever appended to, so readers may keep a slice of it
	bytes   int           // the sum of the changes' Bytes
	horizon uint64        // every later change is in changes
	changed chan struct{} // closed and replaced at each change
}

// add returns the growth in bytes, which is negative if it dropped more than it added.
func (h *history) add(change Change) int {
	before := h.bytes
	if len(h.changes) >= HistoryLength+HistoryLength/8 {
		h.drop(len(h.changes) - HistoryLength)
	}
	h.changes = append(h.changes, change)
	h.bytes += change.Bytes
	close(h.changed)
	h.changed = make(chan struct{})
	return h.bytes - before
}

// drop forgets the oldest changes.
func (h *history) drop(count int) {
	for _, change := range h.changes[:count] {
		h.bytes -= change.Bytes
	}
	h.horizon = h.changes[count-1].Revision
	h.changes = append([]Change(nil), h.changes[count:]...)
}

// trimHistory brings the histories within HistoryBytes. It takes from the largest, so that a flood
// of one resource does not end the watches of the others. Changes from the revision keep on stay,
// since no watch has had a chance to read them. The caller holds mu.
func (s *Store) trimHistory(keep uint64) {
	for s.historyBytes > HistoryBytes {
		largest := &history{}
		for _, r := range s.resources {
			if h := &r.history; h.bytes > largest.bytes && h.changes[0].Revision < keep {
				largest = h
			}
		}
		if largest.bytes == 0 {
			return
		}
		// Dropping copies the rest, so an eighth goes at a time.
		oldest := largest.changes[:len(largest.changes)/8+1]
		if kept := slices.IndexFunc(oldest, func(c Change) bool { return c.Revision >= keep }); kept >= 0 {
			oldest = oldest[:kept]
		}
		s.historyBytes -= largest.bytes
		largest.drop(len(oldest))
		s.historyBytes += largest.bytes
	}
}
