package manifest

import "go.yaml.in/yaml/v3"

// ParsePlain parses a YAML or JSON file that holds no Kubernetes objects, as leniently as a manifest and with the
// same help for a syntax error. It returns the root of each document that is not empty.
func ParsePlain(name string, data []byte) (roots []*yaml.Node, err error) {
	text, problem := decodeText(data)
	if problem != nil {
		problem.File = name
		return nil, Problems{*problem}
	}
	for _, parsed := range parseDocuments(text) {
		if parsed.problem != nil {
			parsed.problem.File = name
			return nil, Problems{*parsed.problem}
		}
		roots = append(roots, parsed.root)
	}
	return roots, nil
}
