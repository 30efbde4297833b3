package loadpod

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func writeProgram(t *testing.T, path string, machine elf.Machine) []byte {
	content := append([]byte(elf.ELFMAG), make([]byte, 1000)...)
	content[elfPrefix-2] = byte(machine)
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.Must(t, os.WriteFile(path, content, 0o755))
	return content
}

func TestWhereAgentsComeFrom(t *testing.T) {
	dir := t.TempDir()
	self := filepath.Join(dir, "evenkeel.exe")
	testkit.Must(t, os.WriteFile(self, []byte("MZ"), 0o755))
	if _, err := agentsOf(self, fstest.MapFS{}); err == nil || !strings.Contains(err.Error(), "go install") {
		t.Errorf("a build for Windows from source gave %v", err)
	}
	release := fstest.MapFS{"agents/amd64.gz": {Data: []byte("a")}, "agents/arm64.gz": {Data: []byte("b")}}
	if found, _ := agentsOf(self, release); found.only() != "" || string(found[arm64].gzipped) != "b" {
		t.Errorf("a release for Windows has %v", found)
	}

	writeProgram(t, self, elf.EM_X86_64)
	if found, _ := agentsOf(self, fstest.MapFS{}); found.only() != amd64 || found[amd64].path != self {
		t.Errorf("a build for Linux has %v", found)
	}
	small, cross := filepath.Join(dir, agentName), filepath.Join(dir, "linux_arm64", agentName)
	writeProgram(t, small, elf.EM_X86_64)
	writeProgram(t, cross, elf.EM_AARCH64)
	if found, _ := agentsOf(self, fstest.MapFS{}); found[amd64].path != small || found[arm64].path != cross {
		t.Errorf("with agents installed it has %v", found)
	}
}

func TestAnAgentIsSentInEitherForm(t *testing.T) {
	path := filepath.Join(t.TempDir(), agentName)
	want := writeProgram(t, path, elf.EM_X86_64)
	gzipped, err := agent{path: path}.content(true)
	testkit.Must(t, err)
	plain, err := agent{gzipped: gzipped}.content(false)
	if err != nil || len(gzipped) >= len(want) || !bytes.Equal(plain, want) {
		t.Errorf("%d bytes became %d and then %d (%v)", len(want), len(gzipped), len(plain), err)
	}
}
