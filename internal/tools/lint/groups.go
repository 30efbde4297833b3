package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// grouped puts together the findings that differ only in the names that they mention, gravest first.
func grouped(findings []Finding) (groups [][]Finding) {
	index := map[string]int{}
	for _, severity := range Severities {
		for _, f := range findings {
			if f.Severity != severity {
				continue
			}
			key := fmt.Sprint(f.ID, severity, f.withoutNames(), f.Remedy)
			if _, seen := index[key]; !seen {
				index[key] = len(groups)
				groups = append(groups, nil)
			}
			groups[index[key]] = append(groups[index[key]], f)
		}
	}
	return groups
}

var objectName = regexp.MustCompile(`\b[A-Z][A-Za-z]+/[a-z0-9.-]+`)

// withoutNames is the message without the objects, containers and images that it names.
func (f Finding) withoutNames() string {
	words := strings.Fields(objectName.ReplaceAllString(f.Message, ""))
	if len(f.involves) > 0 {
		if spec, _ := kube.PodSpec(f.involves[0].Object); spec != nil {
			for c := range kube.Containers(spec) {
				words = slices.DeleteFunc(words, func(word string) bool { return word == c.Name || word == c.Image })
			}
		}
	}
	return strings.Join(words, " ")
}
