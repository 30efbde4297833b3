package dashboard

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// noClusterError says that the cluster's configuration can no longer be read, as after `down --purge`.
type noClusterError struct{ error }

// advice says why the page is not current, and what to do.
func (d *Dashboard) advice(err error) string {
	const catchesUp = " This page catches up by itself."
	wayOut := "Check your connection to it."
	if d.pods.Recorded() {
		wayOut = "If it is stopped, start it with `evenkeel up`."
	}
	_, missing := errors.AsType[*noClusterError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreachable := errors.AsType[net.Error](err)
	switch {
	case missing:
		return "The cluster is gone, or its kubeconfig cannot be read. " + wayOut + catchesUp
	case untrusted || apierrors.IsUnauthorized(err):
		return "The cluster does not match the credentials in its kubeconfig. Log in to it again." + catchesUp
	case unreachable || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF):
		return "The cluster does not answer. " + wayOut + catchesUp
	}
	return "The cluster could not be read: " + err.Error() + "." + catchesUp
}
