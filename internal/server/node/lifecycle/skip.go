package lifecycle

import "time"

// SleepSkipped moves a terminating pod's built-in preStop sleeps forward, together with the grace period that they
// use. A container that runs a hook of its own, or has been signalled, keeps all its time.
type SleepSkipped struct {
	// Total counts from the start of the termination, so that a repeated event changes nothing.
	Total time.Duration
}

func (e SleepSkipped) apply(m *step) {
	if m.Termination == nil || e.Total <= m.Termination.Skipped {
		return
	}
	by := e.Total - m.Termination.Skipped
	m.Termination.Skipped = e.Total
	for i := range m.Containers {
		c := &m.Containers[i]
		if c.Stage != Stopping || c.Stop.Stage != Preparing {
			continue
		}
		if c.Hook != nil {
			if handler(m.spec(i), c.Hook.Kind).Sleep == nil {
				continue
			}
			c.Hook.Began = c.Hook.Began.Add(-by)
		}
		c.Stop.Began = c.Stop.Began.Add(-by)
	}
}
