package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // for kubeconfigs with `auth-provider: oidc`
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// clusterFlags choose the cluster that lint, why or the dashboard reads.
type clusterFlags struct {
	cmd                            *cobra.Command
	context, kubeconfig, namespace string
	dataDir                        func() (string, error)
}

func addClusterFlags(cmd *cobra.Command, namespaceHelp string) *clusterFlags {
	f := &clusterFlags{cmd: cmd, dataDir: addDataDirFlag(cmd)}
	cmd.Flags().StringVar(&f.context, "context", "", "use the cluster of this kubeconfig `context`")
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "use a cluster of this kubeconfig `file`")
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", namespaceHelp)
	return f
}

const whichCluster = `The cluster is the one that --context, --kubeconfig or --data-dir names. Without them it is
that of $EVENKEEL_DATA_DIR, else of $KUBECONFIG, else the local evenkeel cluster if there
is one, else kubectl's current context.`

// connection is a cluster, and the namespace that the flags or its context name.
type connection struct {
	config          *rest.Config
	name, namespace string
}

func (f *clusterFlags) connect() (connection, error) {
	named, dirGiven := f.context != "" || f.kubeconfig != "", f.cmd.Flags().Changed("data-dir")
	switch {
	case named && dirGiven:
		return connection{},
			errors.New("give --data-dir for an evenkeel cluster, or --context or --kubeconfig for another, not both")
	case named:
		return f.fromKubeconfig()
	case dirGiven || os.Getenv(cluster.DirVariable) != "":
		return f.local()
	case os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" && runtime.GOOS == "linux":
		if local, err := f.local(); err == nil {
			return local, nil
		}
	}
	return f.fromKubeconfig()
}

func (f *clusterFlags) local() (connection, error) {
	dir, err := f.dataDir()
	if err != nil {
		return connection{}, err
	}
	config, err := cluster.Dir(dir).RESTConfig()
	return connection{config, "evenkeel", cmp.Or(f.namespace, metav1.NamespaceDefault)}, err
}

func (f *clusterFlags) fromKubeconfig() (connection, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: f.context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return connection{},
			errors.New(
				"there is no cluster to ask; start one with `evenkeel up`, or name one with --context or --kubeconfig")
	} else if err != nil {
		return connection{}, fmt.Errorf("%w; `kubectl config get-contexts` lists the clusters", err)
	}
	config.QPS = -1
	namespace, _, err := loader.Namespace()
	raw, _ := loader.RawConfig() // it has just been loaded
	return connection{config, cmp.Or(f.context, raw.CurrentContext, config.Host), cmp.Or(f.namespace, namespace)}, err
}

// explain adds the way out to a failure to reach the cluster.
func (c connection) explain(err error) error {
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cluster %s does not answer: %w; start it (`evenkeel up`), or choose another with --context",
			c.name, dial)
	}
	return err
}
