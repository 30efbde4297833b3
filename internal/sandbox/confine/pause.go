package confine

import (
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// PauseHelper is PID 1 of a pod whose containers share their processes. It
// only reaps. It is started in new PID and mount namespaces.
const PauseHelper = "evenkeel-pause"

// Pause is PauseHelper's input.
type Pause struct {
	// Dir is any directory, to mount an empty root on.
	Dir        string   `json:"dir"`
	Namespaces []string `json:"namespaces"`
}

func pause(keeper wire.Conn, input Pause) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals)
	namespaces, err := OpenAll(input.Namespaces, unix.O_RDONLY)
	if err != nil {
		return 2, err
	}
	if err := JoinNamespaces(namespaces); err != nil {
		return 2, err
	}
	wire.Close(namespaces...)
	// Otherwise /proc/1/root would show the pod the host's files.
	if err := unix.Mount("empty", input.Dir, "tmpfs", unix.MS_RDONLY, ""); err != nil {
		return 2, fmt.Errorf("mount an empty root: %w", err)
	}
	if err := PivotRoot(input.Dir); err != nil {
		return 2, err
	}
	keeper.Close()
	for {
		<-signals
		reapEnded(0)
	}
}
