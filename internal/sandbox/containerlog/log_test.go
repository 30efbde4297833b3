package containerlog

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func create(t testing.TB) *Writer {
	t.Helper()
	w, err := Create(t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

func read(t *testing.T, w *Writer, options Options) string {
	t.Helper()
	var text strings.Builder
	testkit.Must(t, Copy(&text, w.dir, options))
	return text.String()
}

func numbered(from, to int) (text string) {
	for i := from; i < to; i++ {
		text += fmt.Sprintln("line", i)
	}
	return text
}

func TestSelection(t *testing.T) {
	w := create(t)
	for i, records := range []string{
		"2030-01-01T00:00:01.000000000Z stdout F one\n2030-01-01T00:00:02.000000000Z stdout P " +
			"t\n2030-01-01T00:00:02.500000000Z stdout F wo\n",
		"2030-01-01T00:00:03.000000000Z stderr F three\n2030-01-01T00:00:04.000000000Z stdout F half writ",
	} {
		testkit.Must(t, os.WriteFile(filePath(w.dir, i), []byte(records), 0o600))
	}
	at := func(second int) time.Time { return time.Date(2030, 1, 1, 0, 0, second, 0, time.UTC) }
	for name, tt := range map[string]struct {
		options Options
		want    string
	}{
		"all":               {Options{}, "one\ntwo\nthree\n"},
		"no lines":          {Options{TailLines: new(int64(0))}, ""},
		"one line":          {Options{TailLines: new(int64(1))}, "three\n"},
		"tail across files": {Options{TailLines: new(int64(3))}, "two\nthree\n"},
		"more than all":     {Options{TailLines: new(int64(99))}, "one\ntwo\nthree\n"},
		"since":             {Options{Since: at(3)}, "three\n"},
		"limit":             {Options{LimitBytes: 5}, "one\nt"},
		"limit ends follow": {Options{LimitBytes: 4, Wait: func() bool { return true }}, "one\n"},
		"one stamp a line": {
			Options{Since: at(2), Timestamps: true},
			"2030-01-01T00:00:02.000000000Z two\n2030-01-01T00:00:03.000000000Z three\n",
		},
	} {
		if got := read(t, w, tt.options); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestFollowingCrossesRotations(t *testing.T) {
	w := create(t)
	w.maxFileSize = 100
	stream, written := w.Stream("stdout"), 0
	got := read(t, w, Options{Wait: func() bool {
		for range 5 {
			stream.Append([]byte(numbered(written, written+1)))
			written++
		}
		return written < 100
	}})
	if want := numbered(0, 100); got != want {
		t.Errorf("followed %q", got)
	}
	if files, _ := generations(w.dir); len(files) != MaxFiles {
		t.Errorf("the files are %v", files)
	}
	if kept := read(t, w, Options{}); kept == "" || kept == got || !strings.HasSuffix(got, kept) {
		t.Errorf("kept %q", kept)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("one\n\ntwo\r\nunfinished", uint16(3), uint8(1))
	f.Add(strings.Repeat("x", maxText)+"\n", uint16(maxText), uint8(1))
	f.Add("a long line ", uint16(40000), uint8(255))
	f.Fuzz(func(t *testing.T, output string, chunk uint16, repeats uint8) {
		output = strings.Repeat(output, int(repeats)*int(repeats)/16+1)
		if len(output) > 1<<20 {
			return
		}
		w := create(t)
		w.maxFileSize = 1 << 30
		stream := w.Stream("stdout")
		for rest := output; rest != ""; {
			n := min(int(chunk)+1, len(rest))
			stream.Append([]byte(rest[:n]))
			rest = rest[n:]
		}
		stream.Flush()
		if got := read(t, w, Options{}); got != output {
			t.Errorf("wrote %q, read %q", output, got)
		}
	})
}

func FuzzDamagedLog(f *testing.F) {
	f.Add("2030-01-01T00:00:01Z stdout F text\n \n\x00 P \n", int64(2))
	f.Fuzz(func(t *testing.T, content string, tail int64) {
		w := create(t)
		if _, err := io.WriteString(w.file, content); err != nil {
			t.Fatal(err)
		}
		if got := read(t, w, Options{TailLines: &tail, Timestamps: true}); len(got) > len(content) {
			t.Errorf("%q gave %q", content, got)
		}
	})
}
