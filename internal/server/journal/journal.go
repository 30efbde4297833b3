// Package journal keeps each pod's timeline records on disk, for as long as the
// pod exists and for a while after.
//
// Format 1 is a file of JSON lines for each pod, named NAMESPACE_NAME_UID.v1.
// Records only serve diagnosis: they survive a crash of the server, but are not synced.
package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const (
	// A pod's file is cut to its newer half when it passes maxFileBytes.
	maxFileBytes = 512 << 10
	// The records of a pod that is gone last for retention, and only for the latest maxGone pods.
	retention = time.Hour
	maxGone   = 500
	// maxWaiting bounds memory while the disk is stalled; later records are dropped.
	maxWaiting = 16384
	// maxNameBytes keeps a file's name within the file system's limit.
	maxNameBytes = 140
	suffix       = ".v1"
)

// podRecord is a record and the pod that it is about.
type podRecord struct {
	pod    timeline.PodRef
	record timeline.Record
}

// Journal takes records from the node and the proxy, and gives them to the API.
type Journal struct {
	dir    string
	logger *slog.Logger
	wake   chan struct{}

	mu      sync.Mutex
	waiting []podRecord
	gone    []datedFile // oldest first
	// Connections are too many to write down, so they are counted since the server started.
	connections map[types.UID]int64

	files sync.Mutex // held while files are read or written
}

// datedFile is a file, and when it was last written or its pod went.
type datedFile struct {
	name  string
	since time.Time
}

// Open uses the files in dir. Those of pods that no longer exist start to age.
func Open(dir string, exists func(types.UID) bool, logger *slog.Logger) (*Journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	j := &Journal{dir: dir, logger: logger, wake: make(chan struct{}, 1), connections: map[types.UID]int64{}}
	for _, file := range j.list("") {
		if !exists(uidOf(file.name)) {
			j.gone = append(j.gone, file)
		}
	}
	return j, nil
}

// Record implements timeline.Recorder.
func (j *Journal) Record(pod timeline.PodRef, record timeline.Record) {
	j.mu.Lock()
	if record.Kind == timeline.Connected {
		j.connections[pod.UID]++
		j.mu.Unlock()
		return
	}
	if len(j.waiting) < maxWaiting {
		j.waiting = append(j.waiting, podRecord{pod, record})
	}
	j.mu.Unlock()
	j.signal()
}

// Retire starts the ageing of a deleted pod's records.
func (j *Journal) Retire(pod timeline.PodRef) {
	j.mu.Lock()
	j.gone = append(j.gone, datedFile{fileName(pod), time.Now()})
	j.mu.Unlock()
	j.signal()
}

func (j *Journal) signal() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// Run writes records and removes old files until ctx ends.
func (j *Journal) Run(ctx context.Context) error {
	for {
		j.flush()
		select {
		case <-ctx.Done():
			j.flush()
			return nil
		case <-j.wake:
		case <-j.expire():
		}
	}
}

// expire removes the files that are due, and returns a channel for when the next one is.
func (j *Journal) expire() <-chan time.Time {
	for {
		j.mu.Lock()
		if len(j.gone) == 0 {
			j.mu.Unlock()
			return nil
		}
		oldest := j.gone[0]
		if left := retention - time.Since(oldest.since); left > 0 && len(j.gone) <= maxGone {
			j.mu.Unlock()
			return time.After(left)
		}
		j.gone = j.gone[1:]
		delete(j.connections, uidOf(oldest.name))
		j.mu.Unlock()
		os.Remove(filepath.Join(j.dir, oldest.name))
	}
}

func (j *Journal) flush() {
	j.files.Lock()
	defer j.files.Unlock()
	j.mu.Lock()
	entries := j.waiting
	j.waiting = nil
	j.mu.Unlock()

	lines := map[string][]byte{}
	for _, entry := range entries {
		if line, err := json.Marshal(entry.record); err == nil {
			// The newline comes first, so that a line cut short by a full disk does not corrupt the next.
			name := fileName(entry.pod)
			lines[name] = append(append(lines[name], '\n'), line...)
		}
	}
	for name, data := range lines {
		if err := appendBounded(filepath.Join(j.dir, name), data); err != nil {
			j.logger.Warn("timeline records were not kept", "error", err)
		}
	}
}

func appendBounded(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Size() <= maxFileBytes {
		return err
	}
	all, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, newer, _ := bytes.Cut(all[len(all)-maxFileBytes/2:], []byte("\n"))
	draft := filepath.Join(filepath.Dir(path), "draft")
	if err := os.WriteFile(draft, newer, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// Timeline returns a pod's records. An empty uid means the latest pod of that name.
func (j *Journal) Timeline(namespace, name string, uid types.UID) (timeline.Pod, bool) {
	pod := timeline.Pod{PodRef: timeline.PodRef{Namespace: namespace, Name: name, UID: uid}}
	j.flush()
	j.files.Lock()
	defer j.files.Unlock()
	if uid == "" {
		files := j.list(filePrefix(pod.PodRef))
		if len(files) == 0 {
			return pod, false
		}
		pod.UID = uidOf(files[len(files)-1].name)
	}
	file := fileName(pod.PodRef)
	if strings.ContainsRune(file, filepath.Separator) {
		return pod, false
	}
	data, err := os.ReadFile(filepath.Join(j.dir, file))
	if err != nil {
		return pod, false
	}
	for line := range bytes.Lines(data) {
		var record timeline.Record
		if json.Unmarshal(line, &record) == nil {
			pod.Records = append(pod.Records, record)
		}
	}
	slices.SortStableFunc(pod.Records, func(a, b timeline.Record) int { return a.Time.Compare(b.Time) })
	j.mu.Lock()
	defer j.mu.Unlock()
	pod.Connections = j.connections[pod.UID]
	return pod, true
}

// list returns the files whose names start with prefix, last written last.
func (j *Journal) list(prefix string) []datedFile {
	entries, _ := os.ReadDir(j.dir)
	var files []datedFile
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) {
			if info, err := entry.Info(); err == nil {
				files = append(files, datedFile{name, info.ModTime()})
			}
		}
	}
	slices.SortStableFunc(files, func(a, b datedFile) int { return a.since.Compare(b.since) })
	return files
}

func filePrefix(pod timeline.PodRef) string {
	return pod.Namespace + "_" + pod.Name[:min(len(pod.Name), maxNameBytes)] + "_"
}

func fileName(pod timeline.PodRef) string { return filePrefix(pod) + string(pod.UID) + suffix }

func uidOf(fileName string) types.UID {
	return types.UID(strings.TrimSuffix(fileName[strings.LastIndexByte(fileName, '_')+1:], suffix))
}
