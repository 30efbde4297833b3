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
	// systemd reports a notification that never comes; there is nobody else to tell.
	if conn, err := net.Dial("unixgram", socket); err == nil {
		_, _ = conn.Write([]byte(state))
		conn.Close()
	}
}
