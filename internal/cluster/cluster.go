package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// ServerCommand is the hidden subcommand that the keeper runs.
const ServerCommand = "server"

// The administrator's routes, beside the Kubernetes API.
const (
	ExposuresPath = "/evenkeel/v1/exposures"
	FeedPath      = "/evenkeel/v1/feed"
	BackupPath    = "/evenkeel/v1/store"
)

// ErrNotRunning means that no cluster runs in a data directory.
var ErrNotRunning = errors.New("no cluster is running")

// Cluster is a running local cluster.
type Cluster struct {
	Dir Dir
	// Config reaches the API as the administrator.
	Config *rest.Config
	Client kubernetes.Interface
	// The processes at the time when the cluster was started or found.
	KeeperPID, ServerPID int

	// Aborted is set by a Stop that had to kill the keeper, because the server was stuck.
	Aborted bool

	processes processes
	removeDir func() error // only for a throwaway cluster
}

// processes is the platform's hold on a cluster.
type processes interface {
	// stop asks for a graceful stop, and the second time for an immediate one.
	stop()
	wait(context.Context) error
	restart(ctx context.Context) error
	// resumeServers undoes a SIGSTOP.
	resumeServers()
	// killServers leaves the pods running, and the keeper starts another server.
	killServers()
	dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Dial connects to an IP address and port inside the cluster network.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.processes.dial(ctx, network, address)
}

// Wait returns when the cluster has stopped and nothing of it is left running.
func (c *Cluster) Wait(ctx context.Context) error { return c.processes.wait(ctx) }

// Exposure is a Service port, Ingress or host port and where it can be reached.
type Exposure struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Protocol  string `json:"protocol"`
	Port      int32  `json:"port"`
	// Address is on the host, unless InCluster is set.
	Address   string `json:"address"`
	InCluster bool   `json:"inCluster,omitempty"`
	// Note says why the address is not the one that was asked for.
	Note string `json:"note,omitempty"`
}

// Describe says in words where the port is reachable.
func (e Exposure) Describe() string {
	text := fmt.Sprintf("%d/%s is at %s", e.Port, e.Protocol, e.Address)
	if e.InCluster {
		text += ", from pods and `evenkeel shell`"
	}
	if e.Note != "" {
		text += " (" + e.Note + ")"
	}
	return text
}

// Exposures lists where the workloads can be reached.
func (c *Cluster) Exposures(ctx context.Context) ([]Exposure, error) {
	data, err := c.Client.CoreV1().RESTClient().Get().AbsPath(ExposuresPath).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	exposures := []Exposure{}
	return exposures, json.Unmarshal(data, &exposures)
}

// FeedItem is one change in the cluster, in words.
type FeedItem struct {
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace,omitempty"`
	Subject   string    `json:"subject"` // kind/name
	Text      string    `json:"text"`
	Warning   bool      `json:"warning,omitempty"`
}

// Follow hands over the recent items and then each new one, across restarts of the server, until ctx ends.
func (c *Cluster) Follow(ctx context.Context, handle func(FeedItem)) {
	const retry = 200 * time.Millisecond
	for {
		if stream, err := c.Client.CoreV1().RESTClient().Get().AbsPath(FeedPath).Stream(ctx); err == nil {
			for decoder := json.NewDecoder(bufio.NewReader(stream)); ; {
				var item FeedItem
				if decoder.Decode(&item) != nil {
					break
				}
				handle(item)
			}
			stream.Close()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retry):
		}
	}
}
