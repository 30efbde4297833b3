package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/containerlog"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Logs implements runtime.Runtime.
func (d *Driver) Logs(ctx context.Context, id runtime.ContainerID, options runtime.LogOptions, w io.Writer) error {
	if err := checkNames(id.PodUID, id.Name); err != nil {
		return err
	}
	selection := containerlog.Options{
		Since:      options.Since,
		TailLines:  options.TailLines,
		LimitBytes: options.LimitBytes,
		Timestamps: options.Timestamps,
	}
	if options.Follow {
		session, err := d.keeper.Follow(ctx, taskID(id))
		if err == nil {
			defer session.Close()
			selection.Wait = func() bool {
				exit, err := session.Next(ctx)
				return exit == nil && err == nil
			}
		} else if !errors.Is(err, keeper.ErrNoTask) { // a log outlives its keeper
			return err
		}
	}
	err := containerlog.Copy(w, d.logDir(id), selection)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("log of container %s: %w", id.Name, runtime.ErrNotFound)
	}
	return cmp.Or(err, ctx.Err())
}
