package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func (c *Chart) namespace() string { return cmp.Or(c.Namespace, corev1.NamespaceDefault) }

// readChart renders a chart, and adds its objects with their places in its templates.
func (r *reader) readChart(ctx context.Context, chart *Chart) {
	output, warnings, err := chart.helmTemplate(ctx, r.operation)
	if err != nil {
		r.refuse(Problem{File: chart.Path, Message: err.Error()})
		return
	}
	for line := range strings.Lines(warnings) {
		r.warn(Problem{File: chart.Path, Message: "helm: " + strings.TrimSpace(line)})
	}
	text, problem := decodeText(output)
	if problem != nil {
		r.refuse(Problem{File: chart.Path, Message: "helm's output: " + problem.Message})
		return
	}
	first, budget := len(r.set.Documents), expansionBudget(text)
	rendered := strings.Split(text, "\n")
	counts := map[string]int{}
	template := ""
	for _, parsed := range parseDocuments(text) {
		if parsed.problem != nil {
			r.refuse(Problem{
				File:    chart.Path,
				Message: fmt.Sprintf("line %d of helm's output: %s", parsed.problem.Line, parsed.problem.Message),
			})
			continue
		}
		template = cmp.Or(parsed.template, template) // Helm names a file of definitions only once
		counts[template]++
		file, templateText := chart.fileOf(template)
		moveToTemplate(parsed.root, rendered, templateText)
		place := Document{File: file, Index: counts[template], Template: template, Rendered: true, Chart: chart}
		r.readObjects(parsed.root, place, typeName{}, &budget, 0)
		if budget < 0 || r.gaveUp() {
			return
		}
	}
	if chart.namespace() != corev1.NamespaceDefault {
		r.placeInNamespace(chart, first)
	}
}

// placeInNamespace does what `helm install --create-namespace` does, to the documents from first on.
func (r *reader) placeInNamespace(chart *Chart, first int) {
	for i := first; i < len(r.set.Documents); i++ {
		doc := &r.set.Documents[i]
		if doc.Namespace() == "" || doc.Object.GetNamespace() != "" {
			continue
		}
		if err := doc.setNamespace(chart.Namespace); err != nil {
			r.refuse(doc.problem("metadata", err.Error()))
		}
	}
	if slices.ContainsFunc(r.set.Documents, func(d Document) bool { return d.Name() == "Namespace/"+chart.Namespace }) {
		return
	}
	text := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", chart.Namespace)
	root := parseDocuments(text)[0].root
	setLines(root, 0)
	place := Document{File: chart.Path, Index: 1, Rendered: true, Chart: chart}
	r.readObjects(root, place, typeName{}, new(expansionBudget(text)), 0)
}

func (d *Document) setNamespace(namespace string) error {
	var object, metadata map[string]json.RawMessage
	if err := json.Unmarshal(d.JSON, &object); err != nil {
		return err
	}
	if json.Unmarshal(object["metadata"], &metadata) != nil || metadata == nil {
		metadata = map[string]json.RawMessage{} // validation reports the missing name
	}
	metadata["namespace"] = fmt.Appendf(nil, "%q", namespace)
	var err error
	object["metadata"], err = json.Marshal(metadata)
	if err != nil {
		return err
	}
	d.Object.SetNamespace(namespace)
	d.JSON, err = json.Marshal(object)
	return err
}
