//go:build !linux

package store

// preallocate keeps no reserve: a server runs only on Linux.
func preallocate(string, int64, int64) error { return nil }
