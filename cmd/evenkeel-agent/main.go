// Command evenkeel-agent sends a drill's load from inside a cluster. Drill copies it into a temporary pod,
// so it must stay small, and imports nothing of Kubernetes.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != load.AgentCommand {
		fmt.Fprintf(os.Stderr, "This is the load agent of evenkeel %s. `evenkeel drill` runs it.\n", version.Release)
		os.Exit(2)
	}
	if err := load.ServeStandardStreams(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "evenkeel-agent:", err)
		os.Exit(1)
	}
}
