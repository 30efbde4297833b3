package router

import (
	"strings"
	"testing"
)

func FuzzForwardedForm(f *testing.F) {
	f.Add("public/../admin/.")
	f.Fuzz(func(t *testing.T, path string) {
		got := forwardedForm("/"+path) + "/"
		if got[0] != '/' || strings.Contains(got, "/../") || strings.Contains(got, "/./") {
			t.Errorf("%q became %q", path, got)
		}
	})
}
