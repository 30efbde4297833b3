package explain_test

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
)

// relay stands between a client and the shared cluster, so that the cluster can go away for that client alone.
type relay struct {
	kubeconfig string
	// cut closes the relay's port and its connections.
	cut func()
}

func (s site) newRelay() *relay {
	r := &relay{kubeconfig: filepath.Join(s.TempDir(), "kubeconfig")}
	r.open(s)
	s.Cleanup(func() { r.cut() })
	return r
}

// open listens on a new port and writes the kubeconfig again, as a cluster that is made anew does.
func (r *relay) open(s site) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	config, err := clientcmd.LoadFromFile(shared.Get(s).Kubeconfig)
	s.check(err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + listener.Addr().String()
	}
	s.check(clientcmd.WriteToFile(*config, r.kubeconfig))

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.cut = func() {
		listener.Close()
		cancel()
		running.Wait()
	}
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { carry(ctx, client, strings.TrimPrefix(s.config.Host, "https://")) })
		}
	})
}

func carry(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	go func() {
		_, _ = io.Copy(server, client) // it ends when either side is closed
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}
