package guide_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/pebbletest"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// standInForTheInternet starts a certificate authority on loopback, and returns the flags that make `up` use it.
// It writes a .curlrc to home, by which curl finds every host at the Ingress and trusts that authority alone.
func standInForTheInternet(t *testing.T, home string) (upFlags string) {
	httpPort, httpsPort := freePorts(t)
	authority := pebbletest.Start(t, httpPort, 24*time.Hour)
	root := filepath.Join(home, "root.pem")
	testenv.Must(t, os.WriteFile(root, authority.RootPEM, 0o600))
	settings := fmt.Sprintf("connect-to = \"::127.0.0.1:%d\"\nnoproxy = \"*\"\ncacert = %q\n", httpsPort, root)
	testenv.Must(t, os.WriteFile(filepath.Join(home, ".curlrc"), []byte(settings), 0o600))
	return fmt.Sprintf(" --http-port %d --https-port %d --acme-email you@example.com --acme-directory %s --acme-ca %s",
		httpPort, httpsPort, authority.Directory, authority.CAFile)
}

func freePorts(t *testing.T) (first, second int) {
	var ports [2]int
	for i := range ports {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		defer listener.Close() // only at the end, so that the two differ
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports[0], ports[1]
}
