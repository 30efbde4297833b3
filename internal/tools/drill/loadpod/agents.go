package loadpod

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	amd64, arm64 = "amd64", "arm64"
	agentName    = "evenkeel-agent"
	maxAgentSize = 512 << 20
	// elfPrefix is how much of a program shows its architecture.
	elfPrefix = 20
)

// agent is a Linux program that serves load.AgentCommand: a file, or the gzipped bytes that a release holds.
type agent struct {
	path    string
	gzipped []byte
}

// agents has at most one for each architecture.
type agents map[string]agent

// findAgents takes the user's binary if there is one.
func findAgents(given string) (agents, error) {
	if given == "" {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		return agentsOf(self, bundled)
	}
	architecture, err := architectureOfFile(given)
	if err != nil {
		return nil, fmt.Errorf("--load-binary: %w", err)
	}
	return agents{architecture: {path: given}}, nil
}

// agentsOf prefers the agents of a release, then those that `go install` has put beside self, and then self.
func agentsOf(self string, bundle fs.FS) (agents, error) {
	found, dir := agents{}, filepath.Dir(self)
	for _, path := range []string{
		self, filepath.Join(dir, agentName),
		filepath.Join(dir, "linux_"+amd64, agentName), filepath.Join(dir, "linux_"+arm64, agentName),
	} {
		if architecture, err := architectureOfFile(path); err == nil {
			found[architecture] = agent{path: path}
		}
	}
	for _, architecture := range []string{amd64, arm64} {
		if gzipped, err := fs.ReadFile(bundle, "agents/"+architecture+".gz"); err == nil {
			found[architecture] = agent{gzipped: gzipped}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the load must come from a pod, and this build has no Linux program to run there; "+
			"%s, or give an address with --url", howToGetAgent(amd64))
	}
	return found, nil
}

func howToGetAgent(architecture string) string {
	return "install one beside it with `CGO_ENABLED=0 GOOS=linux GOARCH=" + architecture +
		" go install ./cmd/" + agentName + "`, or name one with --load-binary"
}

// only returns the architecture that the pod must run on, or "" if either will do.
func (a agents) only() string {
	for architecture := range a {
		if len(a) == 1 {
			return architecture
		}
	}
	return ""
}

func architectureOfFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, elfPrefix))
	if err != nil {
		return "", err
	}
	architecture := architectureOf(start)
	if architecture == "" {
		return "", fmt.Errorf("%s is not a Linux program for amd64 or arm64", path)
	}
	return architecture, nil
}

// architectureOf reads the start of a program. It returns "" unless that is for amd64 or arm64.
func architectureOf(start []byte) string {
	if len(start) < elfPrefix || !bytes.HasPrefix(start, []byte(elf.ELFMAG)) {
		return ""
	}
	machine := elf.Machine(binary.LittleEndian.Uint16(start[elfPrefix-2:]))
	return map[elf.Machine]string{elf.EM_X86_64: amd64, elf.EM_AARCH64: arm64}[machine]
}

// content returns the program, gzipped or as it is.
func (a agent) content(gzipped bool) ([]byte, error) {
	if gzipped && a.gzipped != nil {
		return a.gzipped, nil
	}
	plain, err := a.open()
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	var content bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&content, gzip.BestSpeed) // the level is valid
	to := io.Writer(&content)
	if gzipped {
		to = packer
	}
	size, err := io.Copy(to, io.LimitReader(plain, maxAgentSize+1))
	if size > maxAgentSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", a.path, maxAgentSize>>20)
	}
	if err == nil && gzipped {
		err = packer.Close()
	}
	return content.Bytes(), err
}

func (a agent) open() (io.ReadCloser, error) {
	if a.gzipped != nil {
		return gzip.NewReader(bytes.NewReader(a.gzipped))
	}
	return os.Open(a.path)
}
