package text

import (
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	var secrets Masker
	for _, value := range []string{"hunter22", "ter22-more", "on", `s3/c+r&t "9`, "-----BEGIN\nkey-line-one\n"} {
		secrets.Add(value)
	}
	for text, want := range map[string]string{
		"login hunter22 on":                "login [secret] on",
		"hunter22-more":                    "[secret]",
		"Basic aHVudGVyMjI=":               "Basic [secret]",
		"read key-line-one.":               "read [secret].",
		`{"a":"s3/c+r&t \"9"}`:             `{"a":"[secret]"}`,
		`{"a":"s3\/c+r&t \"9"}`:            `{"a":"[secret]"}`,
		`{"a":"s3/c+r\u0026t \"9"}`:        `{"a":"[secret]"}`,
		"?k=s3%2Fc%2Br%26t+%229 200":       "?k=[secret] 200",
		"Basic YWRtOmh1bnRlcjIy.":          "Basic YWRtOmh1[secret].",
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
