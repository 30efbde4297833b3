//go:build !linux

package image

// isOpaque is false where overlay does not exist, since no layer is unpacked there.
func isOpaque(string) bool { return false }
