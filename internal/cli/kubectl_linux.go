package cli

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	_ "unsafe" // for go:linkname

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	kubectlversion "k8s.io/component-base/version"
	"k8s.io/klog/v2"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"

	_ "github.com/evenkeel-project/evenkeel/internal/cli/untranslated"
	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

func init() { register(newKubectlCommand) }

// kubectlVersion is meant for a linker flag, which `go run` and `go install` do not give.
// Left as it is, `kubectl version` fails.
//
//go:linkname kubectlVersion k8s.io/component-base/version.gitVersion
var kubectlVersion string

func newKubectlCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubectl [--data-dir DIR] ARGS...",
		Short: "Run the built-in kubectl against the cluster",
		Example: `  evenkeel kubectl get pods
  evenkeel kubectl rollout restart deployment/web`,
		DisableFlagParsing: true,
		ValidArgsFunction:  completeKubectl,
		RunE: func(cmd *cobra.Command, args []string) error {
			given, args, err := cutDataDir(args)
			if err != nil {
				return err
			}
			dir, err := cluster.ChooseDir(given)
			if err != nil {
				return err
			}
			if err := errors.Join(os.Setenv(clientcmd.RecommendedConfigPathEnvVar, dir.Kubeconfig()),
				os.Setenv("KUBECACHEDIR", filepath.Join(string(dir), "cache"))); err != nil {
				return err
			}
			kubectlVersion = version.Kubernetes
			if err := kubectlversion.SetDynamicVersion(kubectlVersion); err != nil {
				return err
			}
			embedded := kubectl.NewKubectlCommand(kubectl.KubectlOptions{
				Arguments: append([]string{"kubectl"}, args...),
				IOStreams: genericiooptions.IOStreams{
					In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), ErrOut: cmd.ErrOrStderr(),
				},
			})
			embedded.SetArgs(args)
			// Without this check, kubectl would try localhost:8080 and report that.
			if _, err := cluster.Find(dir); err != nil && needsCluster(embedded, args) {
				return err
			}
			kubectlutil.CheckErr(runKubectl(embedded))
			return nil
		},
	}
}

// runKubectl does what kubectl needs of k8s.io/component-base/cli, which would add Prometheus to the build.
func runKubectl(embedded *cobra.Command) error {
	defer klog.Flush()
	var logging flag.FlagSet
	klog.InitFlags(&logging)
	embedded.PersistentFlags().AddGoFlag(logging.Lookup("v"))
	embedded.PersistentFlags().AddGoFlag(logging.Lookup("vmodule"))
	embedded.PersistentFlags().Duration("log-flush-frequency", 0, "accepted and ignored: logs are not buffered")
	embedded.SetGlobalNormalizationFunc(cliflag.WordSepNormalizeFunc)
	embedded.SilenceUsage, embedded.SilenceErrors = true, true
	return embedded.Execute()
}

// completeKubectl asks kubectl itself, in another process since it exits on errors.
func completeKubectl(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
	request := slices.Concat([]string{"kubectl", cobra.ShellCompRequestCmd}, args, []string{word})
	out, _ := exec.CommandContext(cmd.Context(), "/proc/self/exe", request...).Output()
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	last := len(lines) - 1
	directive, err := strconv.Atoi(strings.TrimPrefix(lines[last], ":"))
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return lines[:last], cobra.ShellCompDirective(directive)
}

// cutDataDir takes --data-dir out of kubectl's arguments, up to a "--".
func cutDataDir(args []string) (dir string, rest []string, err error) {
	for i := 0; i < len(args); i++ {
		value, joined := strings.CutPrefix(args[i], "--data-dir=")
		switch {
		case args[i] == "--":
			return dir, append(rest, args[i:]...), nil
		case joined:
			dir = value
		case args[i] != "--data-dir":
			rest = append(rest, args[i])
		case i+1 == len(args):
			return "", nil, errors.New("--data-dir needs a directory")
		default:
			i++
			dir = args[i]
		}
	}
	return dir, append([]string{}, rest...), nil
}

func needsCluster(embedded *cobra.Command, args []string) bool {
	for _, arg := range args {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "-h", "--help", "--client", "--local", "--dry-run", "--kubeconfig":
			return false
		}
	}
	command, _, err := embedded.Find(args)
	if err != nil || command == embedded {
		return false
	}
	for command.Parent() != embedded {
		command = command.Parent()
	}
	switch command.Name() {
	case "config", "kustomize", "completion", "options", "plugin":
		return false
	}
	return true
}
