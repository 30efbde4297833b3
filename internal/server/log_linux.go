package server

import (
	"log/slog"
	"os"

	"k8s.io/klog/v2"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

const maxLogBytes = 8 << 20

func newLogger(dir cluster.Dir) *slog.Logger {
	logger := slog.New(slog.NewTextHandler(boundedLog{dir.Log()}, nil))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
	return logger
}

// boundedLog is standard error, which the keeper shares and opened for
// appending. So a full log is copied aside and emptied, not renamed.
type boundedLog struct{ path string }

func (l boundedLog) Write(line []byte) (int, error) {
	if info, err := os.Stderr.Stat(); err == nil && info.Size() > maxLogBytes {
		if old, err := os.ReadFile(l.path); err == nil {
			_ = os.WriteFile(l.path+".1", old, 0o600) // a full disk is all the more reason to empty the log
		}
		if err := os.Stderr.Truncate(0); err != nil {
			return 0, err
		}
	}
	return os.Stderr.Write(line)
}
