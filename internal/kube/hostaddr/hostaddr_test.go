package hostaddr

import (
	"slices"
	"testing"
)

func TestParseSkipsWhatIsBroken(t *testing.T) {
	got := Format(Parse("80=127.0.0.1:8080,x=1,70000=127.0.0.1:1,,53/UDP=[::1]:8053"))
	want := "80=127.0.0.1:8080,53/UDP=[::1]:8053"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("80=127.0.0.1:8080,53/UDP=[::1]:8053")
	f.Fuzz(func(t *testing.T, value string) {
		if entries := Parse(value); !slices.Equal(Parse(Format(entries)), entries) {
			t.Errorf("%v does not survive being written", entries)
		}
	})
}
