package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

func init() { register(newUpCommand) }

type upCommand struct {
	given  cluster.Options
	source manifest.Source
	detach bool
	watch  bool
	reset  bool
	// acmeCAFile is read into the options.
	acmeCAFile string

	in       io.Reader
	out, err io.Writer
}

func newUpCommand() *cobra.Command {
	up := &upCommand{given: cluster.DefaultOptions()}
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a cluster, and apply manifests to it",
		Long: `Start a cluster, and apply manifests to it.

In the foreground, up prints where each Service is reachable and a line for each
change in a pod's life. Ctrl-C stops the pods gracefully, and a second one at once.
Objects and claims are kept, and so are these flags: the next up in the same data
directory needs none of them.`,
		Example: `  evenkeel up -f manifests/
  evenkeel up -f ./chart --values dev.yaml --watch
  evenkeel up --detach --nodes 3 --traffic kubernetes
  evenkeel up -f app.yaml --local myapp:1=./myapp --watch`,
		Args: cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	addRuntimeFlags(cmd, &up.given)
	flags := cmd.Flags()
	flags.StringArrayVarP(&up.source.Paths, "filename", "f", nil,
		"a file, directory, kustomization or Helm chart to apply, or - for standard input (repeatable)")
	addChartFlags(cmd, &up.source)
	flags.StringVarP(&up.source.Namespace, "namespace", "n", "", "the `namespace` of the chart's release")
	flags.BoolVarP(&up.detach, "detach", "d", false, "return once the API answers and the files are applied")
	flags.BoolVar(&up.watch, "watch", false, "apply the files again whenever one is saved")
	flags.BoolVar(&up.reset, "reset-flags", false, "forget the flags of the last up")
	flags.StringVar(&up.given.Bind, "bind", up.given.Bind,
		"the host `address` of node ports, load balancers and the Ingress, never of the API")
	flags.BoolVar(&up.given.AllowEgress, "allow-egress", up.given.AllowEgress, "let pods reach the outside")
	flags.BoolVar(&up.given.AllowHostLoopback, "allow-host-loopback", false,
		"let pods reach services on this host's loopback")
	flags.Uint32Var(&up.given.ProxyMemory, "proxy-memory", 0,
		"how many `MiB` the connections to Services and the Ingress may hold together (default 96)")
	flags.DurationVar(&up.given.DrainLimit, "drain-limit", up.given.DrainLimit, drainLimitUsage)
	flags.Uint16Var(&up.given.HTTPPort, "http-port", 0,
		"serve the Ingress's HTTP on exactly this host `port`, or fail (default 80, or another if that is taken)")
	flags.Uint16Var(&up.given.HTTPSPort, "https-port", 0,
		"serve the Ingress's HTTPS on exactly this host `port`, or fail (default 443, or another if that is taken)")
	flags.StringSliceVar(&up.given.TrustedProxies, "trusted-proxy", nil,
		"believe X-Forwarded-For and X-Forwarded-Proto from this address or `range` (repeatable)")
	flags.BoolVar(&up.given.NoAccessLog, "no-access-log", false, "keep no log of the requests to the Ingress")
	flags.StringVar(&up.given.APIBind, "api-bind", up.given.APIBind,
		"the API's `address:port` on the host; port 0 picks one and keeps it")
	flags.StringArrayVar(&up.given.APISANs, "api-san", nil,
		"another `name` or address for the API's certificate (repeatable)")
	up.addACMEFlags(flags)
	cmd.MarkFlagsMutuallyExclusive("detach", "watch")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := dataDir()
		if err != nil {
			return err
		}
		up.in, up.out, up.err = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		options, err := up.options(cluster.Dir(dir), flags.Changed)
		if err != nil {
			return err
		}
		if err := up.settleACME(&options); err != nil {
			return err
		}
		if err := up.recallChartFlags(options.DataDir, flags.Changed); err != nil {
			return err
		}
		return up.run(cmd.Context(), options)
	}
	return cmd
}

// options lays the flags that were given over those of the last up.
func (up *upCommand) options(dir cluster.Dir, given func(flag string) bool) (cluster.Options, error) {
	saved, err := dir.Options()
	options := up.given
	options.DataDir = dir
	if err != nil || up.reset {
		return options, err
	}
	var kept []string
	keep := func(flag string, differs bool, shown string, restore func()) {
		if !given(flag) && differs {
			restore()
			kept = append(kept, "--"+flag+"="+shown)
		}
	}
	remember(keep, "nodes", &options.Nodes, saved.Nodes)
	remember(keep, "runtime", &options.Runtime, saved.Runtime)
	remember(keep, "traffic", &options.Traffic, saved.Traffic)
	remember(keep, "endpoint-lag", &options.EndpointLag, saved.EndpointLag)
	remember(keep, "bind", &options.Bind, saved.Bind)
	remember(keep, "allow-egress", &options.AllowEgress, saved.AllowEgress)
	remember(keep, "allow-host-loopback", &options.AllowHostLoopback, saved.AllowHostLoopback)
	remember(keep, "proxy-memory", &options.ProxyMemory, saved.ProxyMemory)
	remember(keep, "drain-limit", &options.DrainLimit, saved.DrainLimit)
	remember(keep, "http-port", &options.HTTPPort, saved.HTTPPort)
	remember(keep, "https-port", &options.HTTPSPort, saved.HTTPSPort)
	keep("trusted-proxy", len(saved.TrustedProxies) > 0, strings.Join(saved.TrustedProxies, ","), func() {
		options.TrustedProxies = saved.TrustedProxies
	})
	remember(keep, "no-access-log", &options.NoAccessLog, saved.NoAccessLog)
	remember(keep, "acme-email", &options.ACMEEmail, saved.ACMEEmail)
	remember(keep, "acme-directory", &options.ACMEDirectory, saved.ACMEDirectory)
	keep("acme-ca", saved.ACMECA != "" && options.ACMEDirectory == saved.ACMEDirectory, "(a copy)", func() {
		options.ACMECA = saved.ACMECA
	})
	remember(keep, "api-bind", &options.APIBind, saved.APIBind)
	keep("api-san", len(saved.APISANs) > 0, strings.Join(saved.APISANs, ","), func() {
		options.APISANs = saved.APISANs
	})
	keep("local", len(saved.Local) > 0, strings.Join(slices.Sorted(maps.Keys(saved.Local)), ","), func() {
		options.Local = saved.Local
	})
	if len(kept) > 0 {
		fmt.Fprintf(up.err, "Kept from the last up: %s (--reset-flags forgets them)\n",
			textsafe.Line(strings.Join(kept, " ")))
	}
	return options, nil
}

func remember[T comparable](keep func(string, bool, string, func()), flag string, value *T, saved T) {
	keep(flag, *value != saved, fmt.Sprint(saved), func() { *value = saved })
}

func (up *upCommand) run(ctx context.Context, options cluster.Options) error {
	if hasPaths := len(up.source.Paths) > 0 && !slices.Contains(up.source.Paths, "-"); up.watch && !hasPaths {
		return errors.New("--watch needs files to watch; give -f a path, not standard input")
	}
	set, err := up.read(ctx)
	if err != nil {
		return err
	}
	var saves *savedFiles
	if up.watch {
		if saves, err = watchFiles(set.Inputs); err != nil {
			return err
		}
		defer saves.Close()
	}
	running, graceful, release := interrupts(ctx)
	defer release()
	start := cluster.Start
	if up.detach {
		start = cluster.StartDetached
	}
	local, err := start(running, options)
	if err != nil {
		return err
	}
	err = up.apply(running, local.Config, set)
	if err == nil {
		err = up.saveChartFlags(options.DataDir)
	}
	if err != nil {
		if up.detach {
			return fmt.Errorf("%w\nThe cluster is running; `evenkeel down` stops it", err)
		}
		return errors.Join(err, local.Stop(graceful))
	}
	fmt.Fprintf(up.out, "The cluster is up. Use `evenkeel kubectl`, or:\n  export KUBECONFIG=%s\n",
		shellQuote(options.DataDir.Kubeconfig()))
	if up.detach {
		return printExposures(running, up.out, local)
	}
	notifyServiceManager("READY=1")
	return up.stay(running, graceful, local, saves)
}

// stay reports on the cluster until it is interrupted or stopped from outside.
func (up *upCommand) stay(running, graceful context.Context, local *cluster.Cluster, saves *savedFiles) error {
	following, stopFollowing := context.WithCancel(context.Background())
	var background sync.WaitGroup
	defer background.Wait()
	defer stopFollowing()
	background.Go(func() { local.Follow(following, func(item cluster.FeedItem) { printFeedItem(up.out, item) }) })
	if saves != nil {
		background.Go(func() { up.applyOnSave(following, local.Config, saves) })
	}

	err := local.Wait(running)
	if running.Err() != nil {
		notifyServiceManager("STOPPING=1")
		fmt.Fprintln(up.out, "Stopping the pods gracefully; Ctrl-C again stops them at once.")
		err = local.Stop(graceful)
	}
	if err != nil {
		return fmt.Errorf("the cluster ended: %w; see %s", err, local.Dir.Log())
	}
	fmt.Fprintln(up.out, "The cluster is down.")
	return nil
}

func (up *upCommand) read(ctx context.Context) (*manifest.Set, error) {
	set, err := up.source.Read(ctx, up.in)
	if err == nil {
		err = set.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was applied:\n%w", err)
	}
	return set, nil
}

func (up *upCommand) apply(ctx context.Context, config *rest.Config, set *manifest.Set) error {
	return apply.Set(ctx, config, set, apply.Options{
		Warn:    func(message string) { fmt.Fprintln(up.err, "Warning:", textsafe.Line(message)) },
		Waiting: func(message string) { fmt.Fprintln(up.out, textsafe.Line(message)) },
		Applied: func(document *manifest.Document, outcome string) {
			fmt.Fprintln(up.out, textsafe.Line(document.Name()), outcome)
		},
	})
}

func printFeedItem(out io.Writer, item cluster.FeedItem) {
	mark := " "
	if item.Warning {
		mark = "!"
	}
	fmt.Fprintf(out, "%s %s %s\n", item.Time.Local().Format("15:04:05.000"), mark,
		textsafe.Line(fmt.Sprintf("%-32s %s", inNamespace(item.Namespace, item.Subject), item.Text)))
}

func inNamespace(namespace, name string) string {
	if namespace == "" || namespace == "default" {
		return name
	}
	return name + " (" + namespace + ")"
}
