package dashboard

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// ref names an object as why does.
type ref struct{ Namespace, Kind, Name string }

func (r ref) Object() string { return r.Kind + "/" + r.Name }

func (r ref) String() string { return r.Namespace + "/" + r.Object() }

// health is ordered from well to worst.
type health int

const (
	good health = iota
	busy
	bad
)

// Class is the CSS class that gives the colour.
func (h health) Class() string { return [...]string{"good", "busy", "bad"}[h] }

// Word says the same to a reader who does not see colours.
func (h health) Word() string { return [...]string{"healthy", "to watch", "failing"}[h] }

// fact is one line about an object.
type fact struct {
	Health health
	Text   string
}

// state is how an object stands. Its Health is at least that of its worst fact.
type state struct {
	ref
	Health health
	Status string
	Facts  []fact // the worst first
}

func (s *state) worsen(h health) { s.Health = max(s.Health, h) }

func (s *state) say(h health, format string, args ...any) {
	s.worsen(h)
	if f := (fact{h, fmt.Sprintf(format, args...)}); !slices.Contains(s.Facts, f) {
		s.Facts = append(s.Facts, f)
		slices.SortStableFunc(s.Facts, func(a, b fact) int { return cmp.Compare(b.Health, a.Health) })
	}
}

// card is a workload, a namespace's pods that have none, or another object that needs room of its own.
type card struct {
	state
	Rollout         string
	Updated, Wanted int32
	Chips           []*chip
	Lanes           template.HTML
	MorePods        int
	// ByPods is set if the filter chose the card for some of its pods.
	ByPods bool

	// down is set for a workload that wants pods and has none ready.
	down      bool
	podLabels []map[string]string
	histories []*follow.PodHistory
}

// Gist is the card's line in the summary.
func (c *card) Gist() string {
	if len(c.Facts) > 0 && c.Facts[0].Health == c.Health {
		return c.Facts[0].Text
	}
	if c.Rollout != "" {
		return c.Status + ", " + c.Rollout
	}
	return c.Status
}

const mostFacts = 4

// FirstFacts are those that the card has room for.
func (c *card) FirstFacts() []fact {
	if len(c.Facts) <= mostFacts {
		return c.Facts
	}
	rest := c.Facts[mostFacts-1:]
	return slices.Concat(c.Facts[:mostFacts-1], []fact{{rest[0].Health, fmt.Sprintf("And %d more.", len(rest))}})
}

// place orders cards of the same health: workloads that are down, other workloads, Jobs, pods without one, the rest.
func (c *card) place() int {
	switch {
	case c.down:
		return 0
	case c.Kind == "job":
		return 2
	case c.Kind == "":
		return 3
	case len(c.podLabels) == 0:
		return 4
	}
	return 1
}

func worstFirst(a, b *card) int {
	return cmp.Or(cmp.Compare(b.Health, a.Health), cmp.Compare(a.place(), b.place()),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
