// Command evenkeel runs Kubernetes manifests on one machine and drills them.
package main

import (
	"os"

	"github.com/evenkeel-project/evenkeel/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
