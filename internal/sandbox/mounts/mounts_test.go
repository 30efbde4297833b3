package mounts

import (
	"reflect"
	"strings"
	"testing"
)

const sample = `22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
garbage
31 22 0:27 /a\134b /my\040data\011 rw - cgroup cgroup rw,cpu,cpuacct
`

func TestParse(t *testing.T) {
	want := []Mount{
		{"/", "/", "ext4", []string{"rw"}}, {`/a\b`, "/my data\t", "cgroup", []string{"rw", "cpu", "cpuacct"}},
	}
	if got := Parse(sample); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWithin(t *testing.T) {
	for _, tt := range []struct {
		path, dir string
		want      bool
	}{{"/a", "/a", true}, {"/a/b", "/a", true}, {"/a", "/", true}, {"/ab", "/a", false}, {"/", "/a", false}} {
		if got := Within(tt.path, tt.dir); got != tt.want {
			t.Errorf("Within(%q, %q) = %v", tt.path, tt.dir, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if table := Parse(text); len(table) > strings.Count(text, " - ") {
			t.Errorf("%q gave %q", text, table)
		}
	})
}
