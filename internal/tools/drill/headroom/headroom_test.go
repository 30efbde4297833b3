package headroom

import "testing"

func TestSpareSince(t *testing.T) {
	const before = "cpu  100 0 100 500 10 0 0 0 40 0\ncpu0 50 0 50 250 5 0 0 0 20 0\n"
	for _, tt := range []struct {
		name, before, after string
		want                float64
	}{
		{"full", before, "cpu  130 0 110 500 10 0 0 0 40 0\n", 0},
		{"waiting for the disk is spare", before, "cpu  120 0 100 510 20 0 0 0 40 0\n", 0.5},
		{"stolen time is not", before, "cpu  100 0 100 510 10 0 0 30 40 0\n", 0.25},
		{"a guest's time counts once", before, "cpu  130 0 100 510 10 0 0 0 70 0\n", 0.25},
		{"no tick between", before, before, 1},
		{"no account", "", "", 1},
		{"another format", before, "cpu busy\n", 1},
	} {
		if got := parse(tt.after).SpareSince(parse(tt.before)); got != tt.want {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}
