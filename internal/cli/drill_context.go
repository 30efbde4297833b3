package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

func drillContext(
	ctx context.Context, cmd *cobra.Command, flags *drillFlags, options drill.Options,
) (*report.Report, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = flags.kubeconfig
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{
		CurrentContext: flags.context,
	})
	config, err := kubeconfig.ClientConfig()
	if err == nil && options.Namespace == "" {
		options.Namespace, _, err = kubeconfig.Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("--context %s: %w; `kubectl config get-contexts` lists them", flags.context, err)
	}
	cluster := drill.Cluster{
		Name:   "context " + flags.context,
		Config: config,
		Dial:   new(net.Dialer).DialContext,
		Lag:    flags.cluster.EndpointLag,
	}
	if options, err = flags.settingsIn(ctx, cluster, options); err != nil {
		return nil, err
	}
	prepared, err := drill.Prepare(ctx, cluster, options)
	if err != nil {
		return nil, err
	}
	for _, line := range prepared.Intentions() {
		fmt.Fprintln(cmd.ErrOrStderr(), textsafe.Line(line))
	}
	if !flags.yes && !agreed(ctx, cmd) {
		return nil, errors.New("nothing was changed; answer yes, or pass --yes")
	}
	return prepared.Run(ctx)
}

func agreed(ctx context.Context, cmd *cobra.Command) bool {
	fmt.Fprint(cmd.ErrOrStderr(), "Real users may lose requests. Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is a no
		answers <- answer
	}()
	select {
	case answer := <-answers:
		if !strings.HasSuffix(answer, "\n") {
			fmt.Fprintln(cmd.ErrOrStderr())
		}
		answer = strings.ToLower(strings.TrimSpace(answer))
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
