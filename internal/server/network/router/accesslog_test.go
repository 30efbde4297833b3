package router

import (
	"testing"
	"time"
)

func TestTimesKeepTheirZeros(t *testing.T) {
	when := time.Date(2026, 1, 2, 4, 4, 5, 7_900_000, time.FixedZone("", 3600))
	if got := string(appendTime(nil, when)); got != "2026-01-02T03:04:05.007Z" {
		t.Errorf("the time is %s", got)
	}
	for took, want := range map[time.Duration]string{
		0: "0.0000", 260 * time.Microsecond: "0.0003", 999_960 * time.Microsecond: "1.0000", time.Hour: "3600.0000",
	} {
		if got := string(appendSeconds(nil, took)); got != want {
			t.Errorf("%v is logged as %s, want %s", took, got, want)
		}
	}
}
