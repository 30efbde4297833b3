package dashboard

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
)

// certificateFact begins each fact about an automatic certificate.
const certificateFact = "Its certificate was not issued. "

// describeCertificates tells of the automatic certificates of an Ingress or a Gateway that could not be had.
func (m *moment) describeCertificates(s *state, owner kube.Object, secrets []string) {
	const status = "certificate not issued"
	if m.mayNotList(certificateStatuses) {
		failed, issued := m.lastEvent(owner, "CertificateNotIssued"), m.lastEvent(owner, "CertificateIssued")
		if failed == nil {
			return
		}
		if issued == nil || issued.LastTimestamp.Before(&failed.LastTimestamp) {
			s.Status = cmp.Or(s.Status, status)
			s.say(bad, certificateFact+"%s.", failed.Message)
		}
		return
	}
	for _, configMap := range all[*corev1.ConfigMap](m) {
		for _, certificate := range acme.StatusesIn(configMap) {
			own := certificate.Namespace == owner.GetNamespace() && slices.Contains(secrets, certificate.Secret)
			if !own || certificate.Problem == "" {
				continue
			}
			h := bad
			if certificate.NotAfter.After(m.at) { // the last one still serves
				h = busy
			}
			s.Status = cmp.Or(s.Status, status)
			s.say(h, certificateFact+"Secret %q: %s.", certificate.Secret, certificate.Problem)
		}
	}
}
