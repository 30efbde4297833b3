package manifest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestCostlyFilesGetAQuickAndTrueRefusal(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n"
	var faults strings.Builder
	for i := range 50000 {
		fmt.Fprintf(&faults, "  k%d: 1\n", i)
	}
	for name, tt := range map[string]struct{ text, want string }{
		"a wide list":     {head + "x: [" + strings.Repeat("1,", maxValues) + "1]", "keys and values"},
		"wide JSON":       {`{"x": [` + strings.Repeat("1,", maxValues) + "1]}", "keys and values"},
		"empty lines":     {strings.Repeat("\n", maxLines+1), "lines"},
		"many faults":     {head + "data:\n" + faults.String(), "data[k0]: expected a string"},
		"many bad items":  {"[" + strings.Repeat("1,", 200000) + "1]", "expected an object"},
		"a tiny quantity": {podWith(`resources: {limits: {cpu: "1e-999999999"}}`), "limits[cpu]: the quantity is out"},
		"a huge quantity": {podWith(`resources: {limits: {cpu: 1e999999999}}`), "limits[cpu]: the quantity is out"},
	} {
		_, err := readText(tt.text)
		if got := fmt.Sprint(err); !strings.Contains(got, tt.want) || strings.Contains(got, "aliases") {
			t.Errorf("%s: got %.300s", name, got)
		}
		if problems, _ := errors.AsType[Problems](err); len(problems) > 2*maxProblems {
			t.Errorf("%s: %d problems were kept", name, len(problems))
		}
	}
	readOne(t, head+"data:\n  table: |\n    ["+strings.Repeat("1,", maxValues+1))
}
