//go:build !linux

package cluster

import (
	"context"
	"errors"
)

var errNeedsLinux = errors.New("a local cluster needs Linux; use --context to work with a real cluster")

// Start fails: clusters run on Linux.
func Start(context.Context, Options) (*Cluster, error) { return nil, errNeedsLinux }

// StartDetached fails: clusters run on Linux.
func StartDetached(context.Context, Options) (*Cluster, error) { return nil, errNeedsLinux }

// Find fails: clusters run on Linux.
func Find(Dir) (*Cluster, error) { return nil, ErrNotRunning }

// Purge fails: clusters run on Linux.
func Purge(Dir) error { return errNeedsLinux }

// Abort fails: clusters run on Linux.
func Abort(Dir) error { return errNeedsLinux }
