package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// realCluster opens --context. It also gives the context's own namespace.
func (f *drillFlags) realCluster() (_ drill.Cluster, namespace string, _ error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{
		CurrentContext: f.context,
	})
	config, err := kubeconfig.ClientConfig()
	if err == nil {
		namespace, _, err = kubeconfig.Namespace()
	}
	if err != nil {
		return drill.Cluster{}, "",
			fmt.Errorf("--context %s: %w; `kubectl config get-contexts` lists them", f.context, err)
	}
	// client-go logs each stream that drill hangs up and each call that it repeats. A real failure is returned.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	return drill.Cluster{
		Name:   "context " + f.context,
		Config: config,
		Dial:   new(net.Dialer).DialContext,
		Lag:    f.cluster.EndpointLag,
	}, namespace, nil
}

func drillContext(
	ctx context.Context, cmd *cobra.Command, flags *drillFlags, options drill.Options, progress *drillProgress,
) (*report.Report, error) {
	cluster, namespace, err := flags.realCluster()
	if err != nil {
		return nil, err
	}
	options.Namespace = cmp.Or(options.Namespace, namespace)
	interrupted, interruptedTwice, release := interrupts(cmd.Context())
	defer release()
	options.GiveUp = interruptedTwice.Done()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	surviveClosedPipe()
	progress.out = watchedOutput{progress.out, stop}

	leftovers, err := finishEarlierDrills(ctx, cmd, flags, cluster, options)
	if err != nil {
		return nil, flags.withWayToFinish(err, options.Namespace)
	}
	options, err = flags.settingsIn(ctx, cluster, options)
	if err != nil {
		return nil, err
	}
	if flags.during {
		options.Scenarios, options.All = []*scenario.Scenario{scenario.During}, false
		command := &userCommand{cmd: cmd, words: flags.command, interrupted: interrupted, killed: interruptedTwice}
		options.Command = scenario.Command{Name: command.name(), Run: command.run}
		defer func() {
			if !command.started {
				flags.warn(progress, errors.New(command.name()+" was not run"))
			}
		}()
		// The command writes to the same terminal, so no line can be kept up to date.
		progress.size = func() (width, height int) { return 0, 0 }
	}
	prepared, err := drill.Prepare(ctx, cluster, options)
	if err == nil {
		err = leftovers.InTheWay(prepared)
	}
	if err != nil {
		return nil, err
	}
	warnings, err := prepared.Check(ctx)
	if err != nil {
		return nil, err
	}
	for _, line := range append(prepared.Intentions(), warnings...) {
		progress.Step(line)
	}
	// With --during the disruption is the user's own.
	if !flags.during && !flags.agreed(ctx, cmd, "Real users may lose requests. Go ahead?") {
		return nil, errNotAgreed
	}
	result, err := prepared.Run(ctx)
	return result, flags.withWayToFinish(err, options.Namespace)
}

// surviveClosedPipe keeps a write to a closed standard error, as after Ctrl-C on `| tee`, from ending the process.
// The signal is caught and not ignored, since a child would inherit that.
func surviveClosedPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// watchedOutput tells when nobody reads the output any more.
type watchedOutput struct {
	io.Writer
	closed func()
}

func (w watchedOutput) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if err != nil {
		w.closed()
	}
	return n, err
}

var errNotAgreed = errors.New("nothing was changed; answer yes, or pass --yes")

func (f *drillFlags) agreed(ctx context.Context, cmd *cobra.Command, question string) bool {
	if f.yes {
		return true
	}
	fmt.Fprint(cmd.ErrOrStderr(), textsafe.Line(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() { answers <- readAnswer(cmd.InOrStdin()) }()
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

// readAnswer reads no further than the line's end, since the next line may answer the next question.
func readAnswer(in io.Reader) string {
	const longest = 256
	var answer []byte
	for next := make([]byte, 1); len(answer) < longest && next[0] != '\n'; {
		if _, err := io.ReadFull(in, next); err != nil {
			break // no answer is a no
		}
		answer = append(answer, next[0])
	}
	return string(answer)
}
