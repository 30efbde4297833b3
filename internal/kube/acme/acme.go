// Package acme names the objects through which the server's ACME client, the Ingress and `status` talk.
package acme

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultDirectory is Let's Encrypt's.
const DefaultDirectory = "https://acme-v02.api.letsencrypt.org/directory"

// The client's own objects.
const (
	Namespace = metav1.NamespaceSystem
	// AccountSecret holds the account's key.
	AccountSecret = "evenkeel-acme-account"
	// ChallengesConfigMap has the answer to each HTTP-01 challenge that is under way, by its token.
	ChallengesConfigMap = "evenkeel-acme-challenges"
	// StatusConfigMap has a Status, as JSON, for each certificate.
	StatusConfigMap = "evenkeel-acme-status"
)

// ChallengePath is where an authority asks for a token's answer.
const ChallengePath = "/.well-known/acme-challenge/"

// CertManagerGroup is the API group of Issuer, ClusterIssuer and Certificate.
const CertManagerGroup = "cert-manager.io"

// The annotations with which a chart asks cert-manager for a certificate.
const (
	ClusterIssuerAnnotation = "cert-manager.io/cluster-issuer"
	IssuerAnnotation        = "cert-manager.io/issuer"
	IssuerKindAnnotation    = "cert-manager.io/issuer-kind"
	IssuerGroupAnnotation   = "cert-manager.io/issuer-group"
	tlsACMEAnnotation       = "kubernetes.io/tls-acme"
)

// Annotations are those, and the ones that say how cert-manager is to get its challenges through.
var Annotations = []string{
	ClusterIssuerAnnotation, IssuerAnnotation, IssuerKindAnnotation, IssuerGroupAnnotation, tlsACMEAnnotation,
	"acme.cert-manager.io/http01-edit-in-place", "acme.cert-manager.io/http01-ingress-class",
}

// AskedForBy returns the annotation with which an object asks for a certificate, or is empty.
func AskedForBy(object metav1.Object) string {
	for _, key := range []string{ClusterIssuerAnnotation, IssuerAnnotation, tlsACMEAnnotation} {
		if value := object.GetAnnotations()[key]; value != "" && value != "false" {
			return key
		}
	}
	return ""
}

// SecretOf is the Secret of an entry under an Ingress's tls. One that names none has the Secret NAME-acme.
func SecretOf(ingress *networkingv1.Ingress, entry networkingv1.IngressTLS) string {
	const longestStem = 240
	stem := strings.TrimRight(ingress.Name[:min(len(ingress.Name), longestStem)], ".-")
	return cmp.Or(entry.SecretName, stem+"-acme")
}

// Status is how one automatic certificate stands.
type Status struct {
	Namespace string   `json:"namespace"`
	Secret    string   `json:"secret"`
	Hosts     []string `json:"hosts"`
	// NotAfter and RenewAt are zero while there is no certificate.
	NotAfter time.Time `json:"notAfter,omitzero"`
	RenewAt  time.Time `json:"renewAt,omitzero"`
	Problem  string    `json:"problem,omitempty"`
}

// StatusesIn reads StatusConfigMap.
func StatusesIn(configMap *corev1.ConfigMap) (statuses []Status) {
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		var status Status
		if json.Unmarshal([]byte(configMap.Data[key]), &status) == nil {
			statuses = append(statuses, status)
		}
	}
	return statuses
}
