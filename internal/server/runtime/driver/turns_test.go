package driver

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALaunchThatHangsLosesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, began := make(turns, 1), time.Now()
		one.take()()
		endHung := one.take()
		if waited := time.Since(began); waited != 0 {
			t.Errorf("a free turn took %v", waited)
		}
		defer one.take()()
		if waited := time.Since(began); waited != longestTurn {
			t.Errorf("the turn after a hung launch came after %v", waited)
		}
		endHung()
		if len(one) != 1 {
			t.Error("the hung launch ended the turn of another")
		}
	})
}
