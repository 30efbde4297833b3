package load

import (
	"errors"
	"net"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/version"
)

func TestAnAgentOfAnotherVersionIsRefused(t *testing.T) {
	ours, theirs := net.Pipe()
	go func() { _ = ServeAgent(t.Context(), theirs, nil) }()
	remote, err := Attach(t.Context(), ours)
	if err != nil {
		t.Fatal(err)
	}
	defer remote.Close()
	if err := remote.CheckVersion(t.Context(), version.Release); err != nil {
		t.Error(err)
	}
	if err := remote.CheckVersion(t.Context(), "v9.9.9"); !errors.Is(err, ErrOtherVersion) {
		t.Errorf("got %v", err)
	}
}
