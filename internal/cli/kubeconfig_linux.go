package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/server/pki"
)

func init() { register(newKubeconfigCommand) }

func newKubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig for the cluster, or merge it into yours",
		Long: `Print the administrator's kubeconfig, or merge it into yours.

With --service-account it holds a token of that account instead, which can do what
RBAC grants the account. Its server is the first --api-san of up, if there is one.
The token is tied to a Secret: deleting the Secret, or the account, revokes it.`,
		Example: `  evenkeel kubeconfig --merge
  evenkeel kubeconfig --service-account shop/deployer > deployer.kubeconfig`,
		Args: cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	merge := cmd.Flags().Bool("merge", false, "add it to $KUBECONFIG or ~/.kube/config")
	account := cmd.Flags().String("service-account", "", "issue a revocable credential for `[NAMESPACE/]NAME`")
	lifetime := cmd.Flags().Duration("duration", 365*24*time.Hour, "how long that credential lasts")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		path, err := dataDir()
		if err != nil {
			return err
		}
		config, err := cluster.Dir(path).AdminConfig()
		if err == nil && *account != "" {
			config, err = accountConfig(cmd.Context(), cluster.Dir(path), *account, *lifetime, cmd.ErrOrStderr())
		}
		if err != nil {
			return err
		}
		if *merge {
			return mergeKubeconfig(config, cmd.OutOrStdout())
		}
		data, err := clientcmd.Write(*config)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(data)
		}
		return err
	}
	return cmd
}

func accountConfig(
	ctx context.Context, dir cluster.Dir, account string, lifetime time.Duration, notes io.Writer,
) (*clientcmdapi.Config, error) {
	namespace, name, qualified := strings.Cut(account, "/")
	if !qualified {
		namespace, name = metav1.NamespaceDefault, account
	}
	local, err := cluster.Find(dir)
	if err != nil {
		return nil, err
	}
	server, err := remoteServer(local)
	if err != nil {
		return nil, err
	}
	accounts, secrets := local.Client.CoreV1().ServiceAccounts(namespace), local.Client.CoreV1().Secrets(namespace)
	owner, err := accounts.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w; create it with `evenkeel kubectl create serviceaccount -n %s %s`",
			err, namespace, name)
	} else if err != nil {
		return nil, fmt.Errorf("--service-account %s: %w", account, err)
	}
	anchor, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		GenerateName: name + "-credential-",
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ServiceAccount", Name: name, UID: owner.UID},
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(lifetime.Seconds())),
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Secret", Name: anchor.Name, UID: anchor.UID,
		},
	}}
	issued, err := accounts.CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, errors.Join(err, secrets.Delete(ctx, anchor.Name, metav1.DeleteOptions{}))
	}
	fmt.Fprintf(notes, "Valid until %s. To revoke it: evenkeel kubectl delete secret -n %s %s\n",
		issued.Status.ExpirationTimestamp.Format(time.DateOnly), namespace, anchor.Name)
	config := pki.Kubeconfig(dir.Name()+"-"+name, server,
		local.Config.CAData, pki.Credential{Token: issued.Status.Token})
	config.Contexts[config.CurrentContext].Namespace = namespace
	return config, nil
}

// remoteServer is the API's URL as another machine would use it.
func remoteServer(local *cluster.Cluster) (string, error) {
	options, err := local.Dir.Options()
	if err != nil || len(options.APISANs) == 0 {
		return local.Config.Host, err
	}
	server, err := url.Parse(local.Config.Host)
	if err != nil {
		return "", err
	}
	server.Host = net.JoinHostPort(options.APISANs[0], server.Port())
	return server.String(), nil
}

// mergeKubeconfig leaves the current context alone, if there is one: it may be production.
func mergeKubeconfig(added *clientcmdapi.Config, out io.Writer) error {
	files := clientcmd.NewDefaultPathOptions()
	config, err := files.GetStartingConfig()
	if err != nil {
		return err
	}
	name := added.CurrentContext
	added.Clusters[name].LocationOfOrigin = ""
	added.AuthInfos[name].LocationOfOrigin = ""
	added.Contexts[name].LocationOfOrigin = ""
	maps.Copy(config.Clusters, added.Clusters)
	maps.Copy(config.AuthInfos, added.AuthInfos)
	maps.Copy(config.Contexts, added.Contexts)
	if config.CurrentContext == "" {
		config.CurrentContext = name
	}
	if err := clientcmd.ModifyConfig(files, *config, false); err != nil {
		return err
	}
	fmt.Fprintf(out, "Added the context %s to %s.\n", name, files.GetDefaultFilename())
	if config.CurrentContext != name {
		fmt.Fprintf(out, "To use it: kubectl config use-context %s\n", name)
	}
	return nil
}
