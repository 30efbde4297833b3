package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/dashboard"
)

func init() { register(newDashboardCommand) }

func newDashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Show workloads and their pods live, in a browser",
		Long: `Serves one read-only page on loopback, and prints its address with a token. Each pod is a
lane on a time axis, and a click asks why.

` + whichCluster,
		Example: `  evenkeel dashboard
  evenkeel dashboard --context production -n shop`,
		Args: cobra.NoArgs,
	}
	from := addClusterFlags(cmd, "show only this `namespace` (default: all)")
	port := cmd.Flags().Uint16("port", 0, "listen on this `port` of 127.0.0.1 (default: any that is free)")
	repeat := addRepeatProbesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		to, err := from.connect()
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(*port))))
		if err != nil {
			return fmt.Errorf("%w; choose another --port, or leave it out", err)
		}
		defer listener.Close()
		ctx, _, release := interrupts(cmd.Context())
		defer release()
		options := dashboard.Options{
			Config: to.config, ClusterName: to.name, Namespace: from.namespace, RepeatProbes: *repeat,
			Reload: func() (*rest.Config, error) {
				again, err := from.connect()
				if err == nil && again.name != to.name { // the default has moved on, as after `down --purge`
					err = fmt.Errorf("cluster %s is not the chosen one any more", to.name)
				}
				return again.config, err
			},
		}
		board, err := dashboard.Open(ctx, options)
		if apierrors.IsForbidden(err) && options.Namespace == "" { // many may see only their own
			options.Namespace = to.namespace
			board, err = dashboard.Open(ctx, options)
		}
		if err != nil {
			return to.explain(err)
		}
		defer board.Close()

		fmt.Fprintf(cmd.OutOrStdout(), "The dashboard is at http://%s/?token=%s\nCtrl-C stops it.\n",
			listener.Addr(), board.Token())
		server := &http.Server{Handler: board, ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { server.Close() })
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return cmd
}
