package text

import (
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	var secrets Masker
	for _, value := range []string{"hunter22", "ter22-more", "on", "-----BEGIN\nkey-line-one\n"} {
		secrets.Add(value)
	}
	for text, want := range map[string]string{
		"login hunter22 on":                "login [secret] on",
		"hunter22-more":                    "[secret]",
		"Basic aHVudGVyMjI=":               "Basic [secret]",
		"read key-line-one.":               "read [secret].",
		"cut at hunte":                     "cut at [secret]",
		"Bearer eyJhbGciOiJSUzI1.e30.c2ln": "Bearer [secret]",
	} {
		if got := secrets.Mask(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzMask(f *testing.F) {
	f.Add("before ", "hunter22", " after")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		secret = strings.TrimSpace(secret)
		if len(secret) < shortestSecret || strings.Contains(secret, "\n") {
			return
		}
		var secrets Masker
		secrets.Add(secret)
		for piece := range strings.SplitSeq(secrets.Mask(before+secret+after), hidden) {
			if strings.Contains(piece, secret) {
				t.Errorf("%q is left in %q", secret, piece)
			}
		}
	})
}
