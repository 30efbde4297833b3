package timeline

import (
	"slices"
	"time"
)

// State is a pod's condition in one word.
type State string

// The states that a pod passes through.
const (
	Starting    State = "starting" // it has not been ready yet
	Ready       State = "ready"
	Unready     State = "unready"
	Terminating State = "terminating"
)

// Interval is a stretch of time. A zero To means that it has not ended.
type Interval struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

// Contains reports whether t lies in the interval, ends included.
func (i Interval) Contains(t time.Time) bool {
	ended := !i.To.IsZero() && t.After(i.To)
	return !t.Before(i.From) && !ended
}

// Span is an interval that a pod spent in one state.
type Span struct {
	Interval
	State State `json:"state"`
}

// Spans returns the pod's states in order, up to when it finished.
func (p Pod) Spans() []Span {
	var spans []Span
	for _, record := range p.Records {
		var current State
		if len(spans) > 0 {
			current = spans[len(spans)-1].State
		}
		next := current
		switch {
		case record.Kind == PodFinished:
			if len(spans) > 0 {
				spans[len(spans)-1].To = record.Time
			}
			return spans
		case record.Kind == PodDeleted || current == Terminating:
			next = Terminating
		case record.Kind == PodReady:
			next = Ready
		case record.Kind == PodUnready && current == Ready:
			next = Unready
		case current == "":
			next = Starting
		}
		if next != current {
			if len(spans) > 0 {
				spans[len(spans)-1].To = record.Time
			}
			spans = append(spans, Span{Interval: Interval{From: record.Time}, State: next})
		}
	}
	return spans
}

// Routes returns when a Service sent new connections to the pod. An empty name means any Service.
func (p Pod) Routes(service string) []Interval {
	var routes []Interval
	open := map[string]bool{}
	for _, record := range p.Records {
		if service != "" && record.Reason != service {
			continue
		}
		if record.Kind == RouteAdded {
			if len(open) == 0 {
				routes = append(routes, Interval{From: record.Time})
			}
			open[record.Reason] = true
		} else if record.Kind == RouteRemoved && open[record.Reason] {
			if delete(open, record.Reason); len(open) == 0 {
				routes[len(routes)-1].To = record.Time
			}
		}
	}
	return routes
}

// First returns the earliest record of a kind that is not before since.
func (p Pod) First(kind Kind, since time.Time) (Record, bool) {
	i := slices.IndexFunc(p.Records, func(r Record) bool { return r.Kind == kind && !r.Time.Before(since) })
	if i < 0 {
		return Record{}, false
	}
	return p.Records[i], true
}
