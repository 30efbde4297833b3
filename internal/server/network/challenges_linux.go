package network

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

// setChallenges takes in a change to any ConfigMap; nil is absent.
func (n *Network) setChallenges(old, current *corev1.ConfigMap) {
	if named := cmp.Or(current, old); named.Namespace != acme.Namespace || named.Name != acme.ChallengesConfigMap {
		return
	}
	feed.Follow[*corev1.ConfigMap](n.Feed, feed.Challenges)(old, current)
	n.queue.Add(theIngress) // port 80 opens for them, even if nothing else needs it
}

func (n *Network) hasChallenges() bool {
	challenges, found := n.config.Registry.ConfigMaps.Get(acme.Namespace, acme.ChallengesConfigMap)
	return found && len(challenges.Data) > 0
}

// certManagerWarnings says what becomes of an object that counts on cert-manager.
func (n *Network) certManagerWarnings(object kube.Object) []string {
	kind := object.GetObjectKind().GroupVersionKind()
	annotation := acme.AskedForBy(object)
	switch {
	case n.config.ServeEveryIngress:
	case annotation != "" && !n.config.ACME:
		return []string{fmt.Sprintf("metadata.annotations[%s]: evenkeel gets certificates only after "+
			"`evenkeel up --acme-email ADDRESS`", annotation)}
	case kind.Group == acme.CertManagerGroup && n.config.ACME:
		return []string{fmt.Sprintf("evenkeel stores this %s and does not act on it: the Secrets that Ingresses and "+
			"Gateways name get certificates from the authority of `up --acme-directory`", kind.Kind)}
	}
	return nil
}
