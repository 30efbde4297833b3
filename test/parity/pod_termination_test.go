//go:build linux

package parity

var _ = group("termination",
	Case{Name: "a container that ignores TERM is killed when its grace ends", Covers: "TERM-1 TERM-2 TERM-3 POD-3 EXIT-1 termination", Run: func(s *Space) {
		s.Pod("p", `{terminationGracePeriodSeconds: 10, containers: [{name: app}]}`, stubborn)
		log := s.started("p", "app")
		deleted := s.Delete("p")
		s.Between("TERM", deleted, log.Await("TERM"), 0, 5)
		end := s.Await("p", "final", isFinal)
		s.NotBefore("the kill", deleted, end.At, 10)
		s.Between("the kill", deleted, end.At, 10, 18)
		Equal(s, "the end", ending(s.AwaitGone("p")), "Error Failed Error:137")
		s.AwaitEvent("p", "^Normal Killing: Stopping container app$")
	}},
)
