package route

import "testing"

func TestRoutesFollowReadinessThatWasNotWritten(t *testing.T) {
	run(t, Safe, nil, func(f *fixture) {
		f.setPod("c", false, false)
		f.ready("ab")
		f.OverrideReadiness("b", new(false))
		f.expect("a")
		f.OverrideReadiness("c", new(true))
		f.expect("ac")
		f.OverrideReadiness("b", nil)
		f.OverrideReadiness("c", nil)
		f.expect("ab")
		f.setPod("c", true, false) // the status is written, and the slice is not
		f.expect("abc")
	})
}
