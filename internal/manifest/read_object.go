package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

type typeName struct{ apiVersion, kind string }

// scalarAt returns the text of a mapping's field, or "".
func scalarAt(node *yaml.Node, path ...string) string {
	for _, key := range path {
		node = lookUp(node, key, 0)
		if node == nil {
			return ""
		}
	}
	if node.ShortTag() == "!!null" {
		return ""
	}
	return node.Value
}

// lookUp finds a key in a mapping or, failing that, in the first few layers of what it merges.
func lookUp(mapping *yaml.Node, key string, depth int) *yaml.Node {
	if _, value := child(mapping, key); value != nil {
		return value
	}
	if _, merged := child(mapping, "<<"); merged != nil && depth < 3 {
		for _, source := range mergeSources(merged)[:min(8, len(mergeSources(merged)))] {
			if value := lookUp(source, key, depth+1); value != nil {
				return value
			}
		}
	}
	return nil
}

func mayHoldObjects(root *yaml.Node) bool {
	if root.Kind == yaml.SequenceNode && len(root.Content) > 0 {
		root = root.Content[0]
	}
	versioned := scalarAt(root, "apiVersion") != "" && scalarAt(root, "name") == "" // Chart.yaml has both
	return versioned || scalarAt(root, "kind") != "" || scalarAt(root, "metadata", "name") != ""
}

// readObjects adds the object at node, or each item if it is a list. The items
// of a typed list, such as a PodList, may leave their type implied.
func (r *reader) readObjects(node *yaml.Node, doc Document, implied typeName, budget *int, depth int) {
	node = followAlias(node)
	name := typeName{
		cmp.Or(scalarAt(node, "apiVersion"), implied.apiVersion), cmp.Or(scalarAt(node, "kind"), implied.kind),
	}
	items := node
	if node.Kind != yaml.SequenceNode {
		items = lookUp(node, "items", 0)
		hasItems := items != nil || name.kind == "List"
		if !strings.HasSuffix(name.kind, "List") || !hasItems {
			r.readObject(node, doc, name, budget)
			return
		}
	}
	if items == nil || items.ShortTag() == "!!null" {
		return
	}
	if items.Kind != yaml.SequenceNode || depth > 3 {
		r.refuse(doc.problemAt(items.Line, "items", `expected a list of objects, each starting with "- "`))
		return
	}
	implied = typeName{}
	if kind := strings.TrimSuffix(name.kind, "List"); kind != "" {
		implied = typeName{name.apiVersion, kind}
	}
	for _, item := range items.Content {
		*budget -= 64
		if *budget < 0 {
			r.refuse(doc.problemAt(item.Line, "", tooMuchExpansion))
			return
		}
		r.readObjects(item, doc, implied, budget, depth+1)
		if *budget < 0 || r.gaveUp() {
			return
		}
	}
}

func (r *reader) readObject(node *yaml.Node, doc Document, name typeName, budget *int) {
	fromSource := doc.node != nil // kustomize's output: places are looked up in the file that it came from
	if doc.Line == 0 {
		doc.node, doc.Line = node, node.Line
	}
	label := name.kind
	objectName := cmp.Or(scalarAt(node, "metadata", "name"), scalarAt(node, "metadata", "generateName"))
	if objectName != "" && label != "" {
		label += "/" + objectName
	}
	place := func(p Problem) Problem {
		if p.Line == 0 || fromSource {
			p.Line = doc.LineOf(p.Field)
		}
		p.File, p.Document, p.Object = doc.File, doc.Index, label
		return p
	}

	target, problem := newObjectFor(node, name)
	if problem != nil {
		r.refuse(place(*problem))
		return
	}
	var shape reflect.Type
	if _, custom := target.(*unstructured.Unstructured); !custom {
		shape = reflect.TypeOf(target)
	} else if label == name.kind || strings.HasPrefix(name.apiVersion, "kustomize.config.k8s.io/") {
		r.warn(place(Problem{Message: "skipped: a tool's configuration, not an object with a name"}))
		return
	} else {
		shape = reflect.TypeFor[customShape]()
	}
	c := converter{budget: budget}
	c.convertObject(node, shape, name)
	for _, p := range c.warnings {
		r.warn(place(p))
	}
	for _, p := range c.problems {
		r.refuse(place(p))
	}
	if c.unusable {
		return
	}
	if err := json.Unmarshal(c.json, target); err != nil {
		r.refuse(place(Problem{Message: err.Error()}))
		return
	}
	if old, ok := target.(*autoscalingv1.HorizontalPodAutoscaler); ok {
		target = kube.HPAFromV1(old)
	}
	doc.Object, doc.JSON = target, c.json
	if len(c.problems) > 0 {
		r.damaged = append(r.damaged, doc)
		return
	}
	r.set.Documents = append(r.set.Documents, doc)
}

// customShape is all that is known of a kind that is not built in.
type customShape struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
}

// newObjectFor returns an empty object of the named type.
func newObjectFor(node *yaml.Node, name typeName) (kube.Object, *Problem) {
	if node.Kind != yaml.MappingNode {
		return nil, &Problem{
			Message: fmt.Sprintf("expected an object with apiVersion and kind, found %s; remove it, "+
				"or start it with # to make it a comment", describeNode(node)),
		}
	}
	for _, required := range []struct{ field, value string }{{"kind", name.kind}, {"apiVersion", name.apiVersion}} {
		if required.value == "" {
			return nil, explainMissingType(node, required.field, name)
		}
	}
	version, err := schema.ParseGroupVersion(name.apiVersion)
	if err != nil {
		return nil, &Problem{
			Field:   "apiVersion",
			Message: fmt.Sprintf("%q is not an API version; write GROUP/VERSION, such as apps/v1", name.apiVersion),
		}
	}
	gvk := version.WithKind(name.kind)
	if gvk == autoscalingv1.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler") {
		return &autoscalingv1.HorizontalPodAutoscaler{}, nil
	}
	if kind := kube.KindFor(gvk.GroupKind()); kind != nil && slices.Contains(kind.Versions(), gvk.Version) {
		return kind.New(), nil
	}
	if problem := explainUnservedType(gvk); problem != nil {
		return nil, problem
	}
	return &unstructured.Unstructured{}, nil
}

func explainMissingType(node *yaml.Node, missing string, name typeName) *Problem {
	problem := &Problem{
		Field: missing, Message: "is missing; every object needs apiVersion and kind (is there a stray --- above?)",
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if isTemplateAction(pair[0]) || isTemplateAction(pair[1]) {
			return &Problem{Line: pair[0].Line, Message: unrenderedTemplate}
		}
		if key := pair[0].Value; key != missing && Closest(key, []string{missing}) != "" {
			return &Problem{
				Line: pair[0].Line, Field: key, Message: fmt.Sprintf("unknown field; did you mean %q?", missing),
			}
		}
	}
	if kind := kube.KindNamed(name.kind); kind != nil {
		problem.Message = "is missing; add apiVersion: " + kind.GroupVersion().String()
	}
	return problem
}

// removedIn gives the release of Kubernetes that stopped serving an API version, or one kind of it.
var removedIn = map[string]string{
	"extensions/v1beta1":                   "1.16",
	"extensions/v1beta1 Ingress":           "1.22",
	"apps/v1beta1":                         "1.16",
	"apps/v1beta2":                         "1.16",
	"admissionregistration.k8s.io/v1beta1": "1.22",
	"apiextensions.k8s.io/v1beta1":         "1.22",
	"apiregistration.k8s.io/v1beta1":       "1.22",
	"coordination.k8s.io/v1beta1":          "1.22",
	"networking.k8s.io/v1beta1":            "1.22",
	"rbac.authorization.k8s.io/v1beta1":    "1.22",
	"scheduling.k8s.io/v1beta1":            "1.22",
	"storage.k8s.io/v1beta1":               "1.22",
	"batch/v1beta1":                        "1.25",
	"discovery.k8s.io/v1beta1":             "1.25",
	"node.k8s.io/v1beta1":                  "1.25",
	"policy/v1beta1":                       "1.25",
	"autoscaling/v2beta1":                  "1.25",
	"autoscaling/v2beta2":                  "1.26",
}

// alsoChanged is what a move to the current version needs besides the new apiVersion.
var alsoChanged = map[string]string{
	"Deployment":               "make sure that spec.selector is set",
	"DaemonSet":                "make sure that spec.selector is set",
	"ReplicaSet":               "make sure that spec.selector is set",
	"StatefulSet":              "make sure that spec.selector is set",
	"Ingress":                  "give each path a pathType, and write backends as service.name and service.port",
	"HorizontalPodAutoscaler":  "write each metric's target as target.type and a value",
	"CustomResourceDefinition": "move the schema to spec.versions[].schema",
}

// explainUnservedType recognizes a removed version and a mistyped built-in
// kind. Any other type may have a definition, so it is no problem.
func explainUnservedType(gvk schema.GroupVersionKind) *Problem {
	version := gvk.GroupVersion().String()
	ownGroup := slices.ContainsFunc(kube.Kinds(), func(kind *kube.Kind) bool { return kind.Group == gvk.Group })
	if !ownGroup && strings.Contains(gvk.Group, ".") {
		return nil
	}
	if gvk.Group == gatewayv1.GroupName && kube.KindFor(gvk.GroupKind()) == nil {
		return nil // TLSRoute and others are not built in
	}
	if gvk.Kind == "PodSecurityPolicy" {
		return &Problem{
			Field:   "kind",
			Message: "PodSecurityPolicy was removed in Kubernetes 1.25 and has no successor kind; delete this document",
		}
	}
	if kind := kube.KindNamed(gvk.Kind); kind != nil {
		release := cmp.Or(removedIn[version+" "+gvk.Kind], removedIn[version])
		if release == "" {
			return &Problem{
				Field:   "apiVersion",
				Message: fmt.Sprintf("%s is not in %q; use apiVersion: %s", gvk.Kind, version, kind.GroupVersion()),
			}
		}
		message := fmt.Sprintf("%s %s was removed in Kubernetes %s; use apiVersion: %s",
			version, gvk.Kind, release, kind.GroupVersion())
		if more := alsoChanged[gvk.Kind]; more != "" {
			message += ", and " + more
		}
		return &Problem{Field: "apiVersion", Message: message}
	}
	var names []string
	for _, kind := range kube.Kinds() {
		names = append(names, kind.Kind)
	}
	if meant := Closest(gvk.Kind, names); meant != "" {
		return &Problem{
			Field:   "kind",
			Message: fmt.Sprintf("there is no kind %q in %s; did you mean %q?", gvk.Kind, version, meant),
		}
	}
	return nil
}
