package cli

import (
	"testing"
	"time"
)

func TestADrainIsNeverSaidToEndInNoTime(t *testing.T) {
	for left, want := range map[time.Duration]string{
		time.Minute:      "closes what is left in 1m0s",
		time.Millisecond: "closes what is left in 1s",
		-time.Second:     "is closing them as their requests finish",
	} {
		if got := describeDrain(left); got != want {
			t.Errorf("with %s left: got %q, want %q", left, got, want)
		}
	}
}
