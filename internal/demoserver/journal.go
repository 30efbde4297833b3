package demoserver

import (
	"encoding/json"
	"io"
	"os"
)

// Event is something that happened to a request. Those after Answered are reasons to fail it.
type Event string

// The events of a journal.
const (
	Arrived          Event = "arrived"
	Answered         Event = "answered"
	WarmingUp        Event = "warming up"
	FileMissing      Event = "a needed file is missing"
	Overloaded       Event = "overloaded"
	DependencyFailed Event = "the dependency failed"
)

// Entry is one line of the --journal file, which lets a test know what really became of a request.
type Entry struct {
	Request string `json:"request"`
	Event   Event  `json:"event"`
	Pod     string `json:"pod"`
	Version string `json:"version"`
}

// openJournal appends without a buffer, so that pods can share the file and a kill loses nothing.
func openJournal(path string) (io.Writer, error) {
	if path == "" {
		return io.Discard, nil
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
}

func (s *Server) record(id string, event Event) {
	if id == "" || s.journal == io.Discard {
		return
	}
	entry := Entry{Request: id, Event: event, Pod: s.pod, Version: s.options.Version}
	if err := json.NewEncoder(s.journal).Encode(entry); err != nil {
		s.log.Println(err)
	}
}
