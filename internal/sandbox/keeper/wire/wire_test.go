package wire

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func connected(t *testing.T) (Conn, Conn) {
	t.Helper()
	one, fd, err := Pair()
	testkit.Must(t, err)
	other := Conn{Pollable(fd)}
	t.Cleanup(func() {
		one.Close()
		other.Close()
	})
	return one, other
}

func TestALargeMessageArrivesWithItsDescriptor(t *testing.T) {
	sender, receiver := connected(t)
	ours, theirs, err := pipe(readEnd, writeEnd)
	testkit.Must(t, err)
	defer ours.Close()
	defer Close(theirs)
	sent := strings.Repeat("x", 4<<20)
	go func() { _ = sender.Send(sent, theirs) }()
	var received string
	fds, err := receiver.Receive(&received)
	if err != nil || received != sent || len(fds) != 1 {
		t.Fatalf("got %d bytes, descriptors %v and %v", len(received), fds, err)
	}
	defer Close(fds...)

	// The writers stay open, as a stray child's would.
	_, _ = unix.Write(fds[0], []byte("buffered"))
	ended, end := context.WithCancel(t.Context())
	end()
	var output strings.Builder
	if err := Pump(ended, &output, ours); err != nil || output.String() != "buffered" {
		t.Errorf("pumped %q, %v", output.String(), err)
	}
}

func TestHelpersImportLittle(t *testing.T) {
	const internal = "github.com/evenkeel-project/evenkeel/internal/"
	// These libraries are small, and import none of the large ones.
	small := []string{
		"github.com/elastic/go-seccomp-bpf/arch",
		"github.com/moby/profiles/seccomp",
		"github.com/moby/sys/mountinfo",
		"github.com/opencontainers/runtime-spec/specs-go",
		"golang.org/x/sys/unix",
		"golang.org/x/time/rate",
	}
	for helper, mayUseNet := range map[string]bool{
		"sandbox/keeper": true, "sandbox/confine": false, "sandbox/boot": false,
	} {
		imports, err := exec.Command("go", "list", "-deps", "-f",
			`{{if or (not .Standard) (eq .ImportPath "net")}}{{.ImportPath}}{{end}}`, internal+helper).Output()
		testkit.Must(t, err)
		for path := range strings.FieldsSeq(string(imports)) {
			allowedNet := path == "net" && mayUseNet
			if !strings.HasPrefix(path, internal) && !slices.Contains(small, path) && !allowedNet {
				t.Errorf("%s imports %s, which slows every start", helper, path)
			}
		}
	}
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x0d{\"error\":\"x\"}"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sender, receiver := connected(t)
		go func() {
			_, _ = sender.Write(data)
			_ = sender.CloseWrite()
		}()
		var report Report
		if _, err := receiver.Receive(&report); err == nil && len(data) <= 4 {
			t.Errorf("%q was taken for a message", data)
		}
	})
}
