package keeper

import (
	"strings"
	"testing"
)

func TestTheProfileNamesOnlyAPlainPath(t *testing.T) {
	for program, want := range map[string]string{
		"/home/Ann/go/bin/evenkeel": "/home/Ann/go/bin/evenkeel",
		"/home/it's/evenkeel":       "/PATH/TO/evenkeel",
		"/home/*/evenkeel":          "/PATH/TO/evenkeel",
	} {
		if got := profileCommand(program); !strings.Contains(got, "evenkeel-local "+want+" flags=") {
			t.Errorf("%s gave %s", program, got)
		}
	}
}
