package dashboard

import (
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// filter is words that must all match. Each is a part of NAMESPACE/KIND/NAME or of NAMESPACE/NAME.
type filter []string

func parseFilter(text string) filter { return strings.Fields(strings.ToLower(text)) }

func matches(word string, r ref) bool {
	if strings.Contains(r.String(), word) || strings.Contains(r.Namespace+"/"+r.Name, word) {
		return true
	}
	target, err := why.ParseTarget(word) // for a kind as kubectl spells it, such as svc
	if err != nil {
		return false
	}
	kind := strings.Replace(strings.ToLower(target.Kind), "poddisruptionbudget", "pdb", 1)
	return kind == r.Kind && strings.HasPrefix(r.Name, target.Name)
}

// keeps reports whether a card stays. If it does so only for some of its pods, it loses the others.
func (f filter) keeps(c *card) bool {
	unmatched := slices.DeleteFunc(slices.Clone(f), func(word string) bool {
		inChip := func(one *chip) bool { return matches(word, one.ref) }
		return matches(word, c.ref) || slices.ContainsFunc(c.Chips, inChip)
	})
	if len(unmatched) == 0 {
		return true
	}
	c.ByPods = true
	c.histories = slices.DeleteFunc(c.histories, func(history *follow.PodHistory) bool {
		pod := ref{history.Namespace, "pod", history.Name}
		return slices.ContainsFunc(unmatched, func(word string) bool { return !matches(word, pod) })
	})
	return len(c.histories) > 0
}
