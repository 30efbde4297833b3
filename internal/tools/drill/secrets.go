package drill

import (
	"encoding/base64"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// secretHider masks the values of the files' Secrets, which the output of a probe or a hook may quote.
func secretHider(sets ...*manifest.Set) *strings.Replacer {
	// Masking a shorter value would garble ordinary words.
	const shortest = 6
	var values []string
	add := func(value []byte) {
		values = append(values, base64.StdEncoding.EncodeToString(value))
		for line := range strings.Lines(string(value)) {
			values = append(values, strings.TrimSpace(line))
		}
	}
	for _, set := range keep(sets, func(set *manifest.Set) bool { return set != nil }) {
		for _, document := range set.Documents {
			if secret, is := document.Object.(*corev1.Secret); is {
				for _, value := range secret.Data {
					add(value)
				}
				for _, value := range secret.StringData {
					add([]byte(value))
				}
			}
		}
	}
	// One value may begin with another.
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, value := range values {
		if len(value) >= shortest {
			pairs = append(pairs, value, "[secret]")
		}
	}
	return strings.NewReplacer(pairs...)
}

func (d *Drill) hideSecrets(stories []follow.PodHistory) {
	for i := range stories {
		records := slices.Clone(stories[i].Records)
		for j := range records {
			records[j].Message = d.secrets.Replace(records[j].Message)
		}
		stories[i].Records = records
	}
}
