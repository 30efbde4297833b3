package drill

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// secretHider masks the load's secrets, and those of the running files and of the release that replaces them.
func (o Options) secretHider(files ...*manifest.Set) text.Masker {
	secrets := secretHider(append(files, o.Release)...)
	for _, value := range o.Secrets {
		secrets.Add(value)
	}
	return secrets
}

// secretHider masks the values of the files' Secrets, which the output of a probe or a hook may quote.
func secretHider(sets ...*manifest.Set) (secrets text.Masker) {
	for _, set := range pick.If(sets, func(set *manifest.Set) bool { return set != nil }) {
		for _, document := range set.Documents {
			if secret, is := document.Object.(*corev1.Secret); is {
				for _, value := range secret.Data {
					secrets.Add(string(value))
				}
				for _, value := range secret.StringData {
					secrets.Add(value)
				}
			}
		}
	}
	return secrets
}
