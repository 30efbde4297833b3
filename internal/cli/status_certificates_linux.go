package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

func readCertificates(ctx context.Context, local *cluster.Cluster) ([]acme.Status, error) {
	configMaps := local.Client.CoreV1().ConfigMaps(acme.Namespace)
	configMap, err := configMaps.Get(ctx, acme.StatusConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return acme.StatusesIn(configMap), nil
}

func printCertificates(out io.Writer, certificates []acme.Status) {
	for _, c := range certificates {
		name := inNamespace(c.Namespace, "secret/"+c.Secret)
		state := "not issued yet"
		if !c.NotAfter.IsZero() {
			state = fmt.Sprintf("valid until %s, due for renewal on %s",
				c.NotAfter.Format(time.DateOnly), c.RenewAt.Format(time.DateOnly))
		}
		if len(c.Hosts) > 0 {
			hosts := strings.Join(c.Hosts, ", ")
			fmt.Fprintln(out, textsafe.Line(fmt.Sprintf("Certificate %s for %s: %s", name, hosts, state)))
		}
		if c.Problem != "" {
			fmt.Fprintln(out, textsafe.Line(fmt.Sprintf("Warning: %s: %s", name, c.Problem)))
		}
	}
}
