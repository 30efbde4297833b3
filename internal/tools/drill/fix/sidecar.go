package fix

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// keepSibling makes a container outlive the one that serves: as a native sidecar or, failing that, with its sleep.
func (f *fixer) keepSibling() error {
	containers := f.target.Template.Spec.Containers
	name := f.container.Name
	server := slices.IndexFunc(containers, named(f.facts.Container))
	if server < 0 || name == f.facts.Container || !slices.ContainsFunc(containers, named(name)) {
		return nil
	}
	before := len(f.edits)
	always := fmt.Sprintf("initContainers:\n- name: %q\n  restartPolicy: Always\n", name)
	err := f.add(edit{
		document: f.Files.TemplateOf(f.document), beside: f.document,
		toInit: name, yaml: nest(always, "spec", "template", "spec"), problem: f.problem,
		description: name + " as a native sidecar, which stops last (Kubernetes 1.29 or later)",
	})
	if err != nil || len(f.edits) > before {
		return err
	}
	hook, own := preStop(&containers[server]), preStop(f.container)
	if hook.Sleep == nil || own.Exec != nil || own.HTTPGet != nil {
		return nil
	}
	if own.Sleep != nil && own.Sleep.Seconds >= hook.Sleep.Seconds {
		return nil
	}
	return f.patchContainer(nest(fmt.Sprintf("sleep: {seconds: %d}\n", hook.Sleep.Seconds), "lifecycle", "preStop"),
		fmt.Sprintf("the same preStop sleep of %d s for %s", hook.Sleep.Seconds, name))
}

// moveToInit moves a container, exactly as it was written, to the end of a workload's init containers.
func moveToInit(document *manifest.Document, name string) error {
	spec, _ := kube.PodSpec(document.Typed())
	at := slices.IndexFunc(spec.Containers, named(name))
	if at < 0 {
		return nil
	}
	var written struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []json.RawMessage }
			}
		}
	}
	if err := json.Unmarshal(document.JSON, &written); err != nil {
		return err
	}
	// Without an order, a strategic merge patch puts a new item first.
	var order string
	for _, c := range spec.InitContainers {
		order += fmt.Sprintf(`{"name": %q}, `, c.Name)
	}
	return Patch(document, fmt.Sprintf(`{"spec": {"template": {"spec": {
  "containers": [{"name": %[1]q, "$patch": "delete"}],
  "initContainers": [%[2]s],
  "$setElementOrder/initContainers": [%[3]s{"name": %[1]q}]}}}}`,
		name, written.Spec.Template.Spec.Containers[at], order))
}

// moveLinesToInit does the same in a file's text, so that the container keeps its comments and layout.
func moveLinesToInit(text string, document *manifest.Document, name string) (string, error) {
	return inUnixForm(text, func(text string) (string, error) {
		s := &source{text: strings.TrimSuffix(text, "\n") + "\n"}
		lines, err := s.cutContainer(s.podSpec(document), name)
		if err != nil {
			return "", err
		}
		err = s.pasteInitContainer(s.podSpec(document), lines)
		return s.text, err
	})
}

func (s *source) podSpec(document *manifest.Document) *yaml.Node {
	object := findObject(s.text, document)
	if object == nil {
		return &yaml.Node{}
	}
	return valueOf(valueOf(valueOf(object, "spec"), "template"), "spec")
}

// cutContainer removes the lines of one item of a block list of containers, and returns them.
func (s *source) cutContainer(spec *yaml.Node, name string) (string, error) {
	list := valueOf(spec, "containers")
	at := slices.IndexFunc(list.Content, func(c *yaml.Node) bool { return valueOf(c, "name").Value == name })
	if at < 0 || isFlow(list) {
		return "", errLayout
	}
	from := s.lineStart(s.start(list.Content[at]))
	to := s.blockEnd(spec.Content[indexOf(spec, "containers")], list) + 1
	if at+1 < len(list.Content) {
		to = s.commentStart(s.lineStart(s.start(list.Content[at+1])))
	}
	if to < from || !strings.HasPrefix(strings.TrimLeft(s.text[from:], " "), "- ") {
		return "", errLayout
	}
	from = s.commentStart(from)
	lines := s.text[from:to]
	return lines, s.splice(from, to, "")
}

func (s *source) pasteInitContainer(spec *yaml.Node, lines string) error {
	containers, inits := indexOf(spec, "containers"), indexOf(spec, "initContainers")
	if containers < 0 {
		return errLayout
	}
	if inits < 0 {
		key := spec.Content[containers]
		at := s.commentStart(s.lineStart(s.start(key)))
		return s.splice(at, at, marginOf(key)+"initContainers:\n"+lines)
	}
	key, list := spec.Content[inits], spec.Content[inits+1]
	if isFlow(list) || list.Column != spec.Content[containers+1].Column {
		return errLayout
	}
	at := s.blockEnd(key, list) + 1
	return s.splice(at, at, lines)
}

func (s *source) lineStart(at int) int { return strings.LastIndexByte(s.text[:at], '\n') + 1 }

// commentStart moves from the start of a line to the start of the comments just above it, at the same depth.
func (s *source) commentStart(at int) int {
	rest := s.text[at:]
	comment := rest[:len(rest)-len(strings.TrimLeft(rest, " "))] + "#"
	for at > 0 && strings.HasPrefix(s.text[s.lineStart(at-1):], comment) {
		at = s.lineStart(at - 1)
	}
	return at
}
