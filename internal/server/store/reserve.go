package store

import "fmt"

// The store keeps disk space allocated past the end of its data. When the disk is full, new objects
// are refused first and updates next, so that there is always room to record a deletion.
const (
	deletionReserve = 4 << 20
	updateReserve   = 2 << 20
	// largestSmallRecord is the largest object whose update may use updateReserve.
	largestSmallRecord = 64 << 10
	allocationStep     = 256 << 10
)

// checkRoom refuses a transaction that could use up space that is reserved for more urgent ones.
// The caller holds staging.
func (s *Store) checkRoom(tx *Tx) error {
	if s.disk == nil || tx.onlyDeletes() {
		return nil
	}
	// bbolt fills its pages by half.
	end := s.disk.used.Load() + 2*(s.stagedBytes+recordBytes(tx.records)) + deletionReserve
	err := s.disk.allocate(end + updateReserve)
	if err != nil && tx.onlySmallUpdates() {
		err = s.disk.allocate(end - int64(s.disk.db.Stats().FreeAlloc))
	}
	if err != nil {
		return fmt.Errorf("nothing was changed, because %s cannot grow: %w; "+
			"deleting still works, so delete a pod or a PersistentVolumeClaim, or make room on the disk",
			s.disk.path, err)
	}
	return nil
}

// onlyDeletes reports whether every change removes an object or is a step of its removal.
func (tx *Tx) onlyDeletes() bool {
	for _, change := range tx.changes {
		if change.New != nil && change.New.GetDeletionTimestamp() == nil {
			return false
		}
	}
	return true
}

func (tx *Tx) onlySmallUpdates() bool {
	for i, change := range tx.changes {
		if change.Old == nil || len(tx.records[i]) > largestSmallRecord {
			return false
		}
	}
	return true
}

func recordBytes(records [][]byte) (total int64) {
	for _, record := range records {
		total += int64(len(record))
	}
	return total
}

// allocate makes sure that the file's first end bytes have blocks on the disk.
func (d *disk) allocate(end int64) error {
	if end <= d.allocated {
		return nil
	}
	end = (end + allocationStep - 1) / allocationStep * allocationStep
	if err := d.preallocate(d.path, d.allocated, end-d.allocated); err != nil {
		return err
	}
	d.allocated = end
	return nil
}
