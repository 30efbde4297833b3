package cli

import (
	"net"
	"os"
)

// notifyServiceManager tells systemd of a change of state, if it asked to know.
func notifyServiceManager(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	// Errors are dropped: systemd itself reports a missing notification.
	if conn, err := net.Dial("unixgram", socket); err == nil {
		_, _ = conn.Write([]byte(state))
		conn.Close()
	}
}
