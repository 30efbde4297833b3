package diagnose

import (
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// notForwarded returns the cause for a container whose application never got the stop signal, or nil.
func notForwarded(r *run) *instance {
	for _, record := range r.pod.Records {
		if record.Child == nil || record.Container != r.Container || record.Attempt != r.Signal.Attempt {
			continue
		}
		ended := "exited"
		if happened(r.Kill) {
			ended = "was killed"
		}
		cause := r.instance(SignalNotForwarded,
			"has `%.80s` as PID 1, which %s %s after %s; its child `%.200s` never got the signal, and was killed with it",
			strings.Join(record.Child.Parent, " "), ended, timeline.Brief(record.Time.Sub(r.Signal.Time)),
			r.signalName(), strings.Join(record.Child.Command, " "))
		cause.command, cause.badStop = record.Child.Command, true
		return cause.regardless()
	}
	return nil
}
