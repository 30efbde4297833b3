package job

import (
	"maps"
	"testing"
)

func TestIndexesAreWrittenAsRanges(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "1-2": "1,2", "0,1,2,4,6-8": "0-2,4,6-8", "8-20": "8,9", "x,3,-1,5-": "3",
	} {
		if got := parseIndexes(text, 10).String(); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzIndexes(f *testing.F) {
	f.Add("0,2-4,7-9999999999")
	f.Fuzz(func(t *testing.T, text string) {
		set := parseIndexes(text, 100)
		if again := parseIndexes(set.String(), 100); !maps.Equal(set, again) {
			t.Errorf("%q is written as %q, which reads back as %q", text, set, again)
		}
	})
}
