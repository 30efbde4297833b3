// Command prepare makes what a release holds beside its source: the load agents, which a build
// with the tag release embeds, and the notices of the code that is linked. GoReleaser runs it in the module's root.
package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	agentsDir   = "internal/tools/drill/loadpod/agents"
	noticesFile = "packaging/THIRD-PARTY-NOTICES.txt"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: go run ./packaging/prepare VERSION")
	}
	for _, architecture := range []string{"amd64", "arm64"} {
		if err := buildAgent(architecture, os.Args[1]); err != nil {
			log.Fatalf("build the agent for %s: %v", architecture, err)
		}
	}
	text, err := notices(".", shipped)
	if err == nil {
		err = os.WriteFile(noticesFile, text, 0o644)
	}
	if err != nil {
		log.Fatalf("write the notices: %v", err)
	}
}

func buildAgent(architecture, release string) error {
	plain := filepath.Join(agentsDir, architecture)
	defer os.Remove(plain)
	flags := "-s -w -X github.com/evenkeel-project/evenkeel/internal/version.Release=" + release
	_, err := runGo(".", platform{"linux", architecture},
		"build", "-trimpath", "-ldflags", flags, "-o", plain, "./cmd/evenkeel-agent")
	if err != nil {
		return err
	}
	program, err := os.ReadFile(plain)
	if err != nil {
		return err
	}
	var gzipped bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&gzipped, gzip.BestCompression) // the level is valid
	if _, err := packer.Write(program); err != nil {
		return err
	}
	if err := packer.Close(); err != nil {
		return err
	}
	return os.WriteFile(plain+".gz", gzipped.Bytes(), 0o644)
}

type platform struct{ system, architecture string }

// shipped repeats the targets of .goreleaser.yaml.
var shipped = []platform{
	{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"},
}

func runGo(dir string, target platform, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	command := exec.Command("go", args...)
	command.Dir, command.Stderr = dir, &complaint
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+target.system, "GOARCH="+target.architecture)
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, &complaint)
	}
	return output, nil
}
