package kube

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyExtremeQuantitiesAreRefused(t *testing.T) {
	for _, text := range []string{"1e999999999", "1e-999999999", "1E+1000", "1e4294967297", strings.Repeat("9", 101)} {
		if _, err := ParseQuantity(text); !errors.Is(err, ErrExtremeQuantity) {
			t.Errorf("%.20s gave %v", text, err)
		}
	}
	for _, text := range []string{"250m", "1Ei", "1E", "1e308", "-1e-999", "9223372036854775807"} {
		if _, err := ParseQuantity(text); err != nil {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestCheckQuantitiesLooksOnlyWhereTheTypeHasOne(t *testing.T) {
	for text, want := range map[string]string{
		`{"spec": {"overhead": {"cpu": "1e-999999999", "cpu": "1"}}}`:             "spec.overhead.cpu",
		`{"SPEC": {"volumes": [{}, {"emptyDir": {"sizeLimit": 1e999999999}}]}}`:   "spec.volumes[1].emptydir.sizelimit",
		`{"metadata": {"labels": {"commit": "1e999999999"}}, "other": [1e99999]}`: "",
		`{"spec": {"overhead": 1e99999, "nodeName": [{"a": "1e99999"}]}}`:         "",
	} {
		got := ""
		if err := CheckQuantities([]byte(text), reflect.TypeFor[*corev1.Pod]()); err != nil {
			got, _, _ = strings.Cut(strings.ToLower(err.Error()), ": ")
		}
		if got != want {
			t.Errorf("%s: refused %q, want %q", text, got, want)
		}
	}
}

func TestCountValuesCountsStructureAndNotText(t *testing.T) {
	many := strings.Repeat("1,", 1000)
	for text, counts := range map[string]bool{
		"a: [" + many + "]":                     true,
		`{"a":[` + many + "]}":                  true,
		"a: it's\nb: &anchor [" + many + "]":    true,
		"a: |\n  \"\nb: [" + many + "]":         true,
		"a: [ # |\n  " + many + "]":             true,
		"a: &anchor\n  [" + many + "]":          true,
		strings.Repeat("- a\n", 1000):           true,
		strings.Repeat("a: b\n", 500):           true,
		"a: " + many:                            false,
		"a: |-\n  [" + many + "]\n\n  [" + many: false,
		"- >\n  [" + many:                       false,
		`{"a": "\"[` + many + `"}`:              false,
		"a: 'b''[\n  " + many + "'":             false,
		"# [" + many:                            false,
	} {
		if got := CountValues(text); (got >= 1000) != counts || got > 1100 {
			t.Errorf("%.30q has %d values", text, got)
		}
	}
}
