package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
)

func throwawayStarter(options cluster.Options) drill.Starter {
	return func(ctx context.Context, needs drill.Needs) (drill.Cluster, func() error, error) {
		options := options
		options.EndpointLag = max(options.EndpointLag, needs.MinLag)
		options.Nodes, options.HostAliases = max(options.Nodes, needs.Nodes), needs.HostAliases
		start := startThrowaway
		if needs.Keepable {
			start = startKeepable
		}
		local, discard, err := start(ctx, options)
		if err != nil {
			return drill.Cluster{}, nil, err
		}
		dir := "'" + strings.ReplaceAll(string(local.Dir), "'", `'\''`) + "'"
		return drill.Cluster{
			Name: "a throwaway cluster", Config: local.Config, Dial: local.Dial, Lag: options.EndpointLag,
			Capabilities: scenario.Capabilities{Disposable: true, Local: true},
			Directions: fmt.Sprintf("Reach it with `%s=%s evenkeel kubectl get pods -A`, and remove it with "+
				"`evenkeel down --now --purge --data-dir %[2]s`.", cluster.DirVariable, dir),
		}, discard, nil
	}
}

func startThrowaway(ctx context.Context, options cluster.Options) (*cluster.Cluster, func() error, error) {
	local, err := cluster.Start(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	return local, local.Kill, nil
}

// startKeepable starts a cluster that outlives this process unless it is discarded.
func startKeepable(ctx context.Context, options cluster.Options) (*cluster.Cluster, func() error, error) {
	dir, err := os.MkdirTemp("", "evenkeel-kept-")
	if err != nil {
		return nil, nil, fmt.Errorf("--keep: %w; point TMPDIR at a directory that you can write to", err)
	}
	options.DataDir, options.AnyHostPorts = cluster.Dir(dir), true
	local, err := cluster.StartDetached(ctx, options)
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	return local, func() error {
		if err := local.Kill(); err != nil {
			return err
		}
		return cluster.Purge(local.Dir)
	}, nil
}

// readStandIns reads each --stand-in PATH[=HOST,...].
func (f *drillFlags) readStandIns(ctx context.Context, cmd *cobra.Command) (standIns []supply.StandIn, _ error) {
	for _, argument := range f.standIns {
		path, hosts, named := strings.Cut(argument, "=")
		if path == "" || path == "-" {
			return nil, fmt.Errorf("--stand-in %q: give its manifests, as in db.yaml=db.example.com", argument)
		}
		files, err := manifest.Source{Paths: []string{path}, Namespace: f.options.Namespace}.Read(ctx, cmd.InOrStdin())
		if err != nil {
			return nil, fmt.Errorf("--stand-in: %w", err)
		}
		standIn := supply.StandIn{Files: files}
		if named {
			standIn.Hosts = strings.Split(hosts, ",")
		}
		standIns = append(standIns, standIn)
	}
	return standIns, nil
}

// asApplied fills in the namespace that the files were written for, if they show one.
func (f *drillFlags) asApplied(files *manifest.Set, progress scenario.Progress) (*manifest.Set, error) {
	files, namespace, err := supply.AsApplied(files)
	if namespace != "" && err == nil {
		f.warn(progress, fmt.Errorf("objects that name no namespace went into %s, where the files have what they read",
			namespace))
	}
	return files, err
}
