package trafficpath

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// builder applies to a path what the manifests say of it.
type builder struct {
	*site
	hop hop
	p   *Path
}

// settings are annotations, or the fields of a custom object by their dotted names.
// What cannot be read or is not modelled becomes a note on the path.
type settings struct {
	p *Path
	// owner is the object, and prefix is put before each key.
	owner, prefix string
	values        map[string]string
}

// annotations accepts a nil node, which has none.
func (b *builder) annotations(n *graph.Node, prefix string) settings {
	if n == nil {
		return settings{p: b.p}
	}
	return settings{p: b.p, owner: n.Name(), prefix: prefix, values: n.Object.GetAnnotations()}
}

func (b *builder) serviceAnnotations(prefix string) settings {
	if b.service == nil {
		return settings{p: b.p}
	}
	return b.annotations(b.service.Node, prefix)
}

// spec has a custom object's fields under names such as spec.rules.0.timeouts. A nil node has none.
func (b *builder) spec(n *graph.Node) settings {
	if n == nil {
		return settings{p: b.p}
	}
	s := settings{p: b.p, owner: n.Name(), prefix: "spec.", values: map[string]string{}}
	var object struct{ Spec json.RawMessage }
	if err := n.Decode(&object); err != nil {
		b.p.note("%s cannot be read, and is left out", n.Name())
	}
	flatten("spec", object.Spec, s.values, 0)
	return s
}

// deepestSetting is more levels than any setting has. It bounds the work that a deeply nested object can cause.
const deepestSetting = 10

// flatten gives each mapping and list an empty value of its own, so that its presence can be asked for.
func flatten(name string, raw json.RawMessage, into map[string]string, depth int) {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	var text string
	switch {
	case len(raw) == 0 || string(raw) == "null" || depth > deepestSetting:
		return
	case json.Unmarshal(raw, &fields) == nil:
		for key, value := range fields {
			flatten(name+"."+key, value, into, depth+1)
		}
	case json.Unmarshal(raw, &items) == nil:
		for i, item := range items {
			flatten(name+"."+strconv.Itoa(i), item, into, depth+1)
		}
	case json.Unmarshal(raw, &text) != nil:
		text = string(raw)
	}
	into[name] = text
}

// under narrows the settings to those below a key.
func (s settings) under(key string) settings {
	s.prefix += key + "."
	return s
}

// items returns the elements of a list of mappings.
func (s settings) items(key string) (items []settings) {
	list := s.under(key)
	for i := 0; list.has(strconv.Itoa(i)); i++ {
		items = append(items, list.under(strconv.Itoa(i)))
	}
	return items
}

// list returns the elements of a list of texts, or the parts of a text between commas or spaces.
func (s settings) list(key string) []string {
	words := strings.Fields(strings.ReplaceAll(s.text(key), ",", " "))
	list := s.under(key)
	for i := 0; list.has(strconv.Itoa(i)); i++ {
		words = append(words, list.text(strconv.Itoa(i)))
	}
	return words
}

// attributes reads a value of the form key=value,key=value.
func (s settings) attributes(key string) settings {
	inner := settings{p: s.p, owner: s.owner, values: map[string]string{}}
	for pair := range strings.SplitSeq(s.text(key), ",") {
		name, value, found := strings.Cut(pair, "=")
		if found {
			inner.values[strings.TrimSpace(name)] = value
		} else if strings.TrimSpace(pair) != "" {
			s.unreadable(key)
		}
	}
	return inner
}

func (s settings) has(key string) bool {
	_, found := s.values[s.prefix+key]
	return found
}

func (s settings) text(key string) string { return strings.TrimSpace(s.values[s.prefix+key]) }

func (s settings) unreadable(key string) {
	s.p.note("%s: %s%s is %.60q, which cannot be read, so the default is assumed", s.owner, s.prefix, key, s.text(key))
}

// isOn reports whether a switch is set and true.
func (s settings) isOn(key string) bool {
	on, err := strconv.ParseBool(s.text(key))
	if err != nil && s.has(key) {
		s.unreadable(key)
	}
	return on
}

// duration reads a time. A bare number is in seconds.
func (s settings) duration(key string, into *time.Duration) {
	if !s.has(key) {
		return
	}
	d, err := parseDuration(s.text(key))
	if err != nil {
		s.unreadable(key)
		return
	}
	*into = d
}

// count reads a number, and reports whether it did.
func (s settings) count(key string, least int, into *int) bool {
	if !s.has(key) {
		return false
	}
	n, err := parseCount(s.text(key), least)
	if err != nil {
		s.unreadable(key)
		return false
	}
	*into = n
	return true
}

// checkPath reads the path that a health check asks for.
func (s settings) checkPath(key string) {
	switch {
	case strings.HasPrefix(s.text(key), "/"):
		s.p.HealthCheck.Path = s.text(key)
	case s.has(key):
		s.unreadable(key)
	}
}

// unmodelled notes each of these that is set. A key that ends in * stands for all that begin so.
func (s settings) unmodelled(keys ...string) {
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		if slices.ContainsFunc(keys, func(key string) bool {
			start, isPattern := strings.CutSuffix(s.prefix+key, "*")
			if isPattern {
				return strings.HasPrefix(name, start)
			}
			return name == start
		}) {
			s.p.note("%s: %s is not modelled", s.owner, name)
		}
	}
}

// throughService makes the path send to the Service's address or node port, where kube-proxy picks the pod.
func (b *builder) throughService(because string) {
	p, inner := b.p, kubeProxy()
	p.DropLag, p.AddLag, p.FallsBack = inner.DropLag, inner.AddLag, inner.FallsBack
	p.PerRequest, p.Checked = false, false
	p.Gate, p.HealthCheck = Gate{}, HealthCheck{}
	p.Retry.SamePod = true // it knows of no other pod to turn to
	p.note("%s, so kube-proxy picks the pod, and an open connection stays with it", because)
}

// applyRouteRule applies what the Gateway API itself lets a rule set.
func (b *builder) applyRouteRule() {
	if b.hop.gateway == "" {
		return
	}
	rule := b.spec(b.hop.node).under("rules").under(strconv.Itoa(b.hop.rule))
	rule.duration("timeouts.request", &b.p.AnswerTimeout)
	rule.duration("timeouts.backendRequest", &b.p.AnswerTimeout)
	rule.unmodelled("retry", "sessionPersistence")
}
