//go:build linux

package parity

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Until retries check until it returns nil, and ends the case when patience runs out.
func (s *Space) Until(what string, check func() error) {
	s.Helper()
	s.poll(what, 500*time.Millisecond, check)
}

func (s *Space) poll(what string, longestPause time.Duration, check func() error) {
	s.Helper()
	deadline := time.Now().Add(*patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("waited %s for %s: %v", *patience, what, err)
		}
		time.Sleep(pause)
	}
}

// await is Until for a check that asks nothing of the cluster.
func (s *Space) await(what string, check func() bool) {
	s.Helper()
	s.poll(what, 50*time.Millisecond, func() error {
		if !check() {
			return fmt.Errorf("it did not come")
		}
		return nil
	})
}

// Equal fails the case, which goes on, unless got is want.
func Equal[T any](s *Space, what string, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Match fails the case, which goes on, unless text matches the regular expression.
func (s *Space) Match(what, text, pattern string) {
	s.Helper()
	if !matches(text, pattern) {
		s.Errorf("%s is %q, which does not match %q", what, text, pattern)
	}
}

func matches(text, pattern string) bool {
	return regexp.MustCompile("(?s)" + pattern).MatchString(text)
}

// InOrder fails the case unless got holds all of want in that order, with anything between.
// A value that is missing altogether is Mistimed, since a kubelet can skip a brief state.
func (s *Space) InOrder(what string, got []string, want ...string) {
	s.Helper()
	seen := slices.DeleteFunc(slices.Clone(want), func(value string) bool { return !slices.Contains(got, value) })
	if !holdsInOrder(got, seen) {
		s.Errorf("%s went %q, want %q among them", what, got, want)
	} else if len(seen) < len(want) {
		s.Mistimed("%s went %q, want %q among them", what, got, want)
	}
}

func holdsInOrder(got, want []string) bool {
	for _, value := range want {
		at := slices.Index(got, value)
		if at < 0 {
			return false
		}
		got = got[at+1:]
	}
	return true
}

// NotBefore fails the case if a configured delay was cut short. from must be no later than the delay's cause.
func (s *Space) NotBefore(what string, from, to time.Time, seconds float64) {
	s.Helper()
	if took := to.Sub(from).Seconds(); took < seconds {
		s.Errorf("%s came after %.2f s, before the %g s that are configured", what, took, seconds)
	}
}

// Between requires an interval to lie within bounds, in seconds. A miss is Mistimed.
func (s *Space) Between(what string, from, to time.Time, least, most float64) {
	s.Helper()
	if took := to.Sub(from).Seconds(); took < least || took > most {
		s.Mistimed("%s came after %.2f s, want %g to %g", what, took, least, most)
	}
}

// Mistimed ends the attempt over something that a stalled machine can cause. The case
// starts over, and fails if its last attempt ends so too. Only the case's own goroutine may call it.
func (s *Space) Mistimed(format string, args ...any) {
	panic(mistimed(fmt.Sprintf(format, args...)))
}
