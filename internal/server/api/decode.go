package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/api/custom"
)

func unsupportedMediaType(accepted ...string) error {
	return statusError(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		"the body of the request was in an unknown format - accepted media types include: "+
			strings.Join(accepted, ", "))
}

// readObject decodes the body as the kind that the endpoint takes, and places it as the URL says.
func (c *call) readObject() (object, error) {
	body, mediaType, err := c.readBody()
	if err != nil {
		return nil, err
	}
	decoded, err := c.decodeObject(body, mediaType)
	if apierrors.IsUnsupportedMediaType(err) {
		return nil, err
	}
	if err != nil {
		kind := c.endpoint.body
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %[1]s: %[3]v",
			kind.Kind, kind.Version, err))
	}
	return decoded, c.place(decoded)
}

func (c *call) decodeObject(body []byte, mediaType string) (object, error) {
	kind := c.endpoint.body
	decoded := kind.New()
	stray, err := decode(body, mediaType, decoded)
	if err != nil {
		return nil, err
	}
	stated := decoded.GetObjectKind().GroupVersionKind()
	// Old clients send an Eviction as policy/v1beta1, which is the same.
	otherVersion := stated.Version != "" && stated.GroupVersion() != kind.GroupVersion() && kind != evictionKind
	if cmp.Or(stated.Kind, kind.Kind) != kind.Kind || otherVersion {
		return nil, fmt.Errorf("the body has kind %q in version %q, and the URL takes %q",
			stated.Kind, stated.GroupVersion(), kind.GroupVersion())
	}
	decoded.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	if loose, ok := decoded.(*unstructured.Unstructured); ok {
		pruned, err := custom.Prune(loose, c.resource.schema().Schema)
		if err != nil {
			return nil, err
		}
		stray = append(stray, pruned...)
	}
	return decoded, c.judgeStray(stray)
}

// judgeStray deals with unknown and repeated fields as fieldValidation asks (API-3).
func (c *call) judgeStray(stray []error) error {
	switch c.query.Get("fieldValidation") {
	case metav1.FieldValidationIgnore:
	case metav1.FieldValidationStrict:
		if len(stray) > 0 {
			return runtime.NewStrictDecodingError(stray)
		}
	default:
		for _, field := range stray {
			c.warn(field.Error())
		}
	}
	return nil
}

// place checks an object's namespace and name against the URL's.
func (c *call) place(o object) error {
	if c.namespace != "" && o.GetNamespace() != "" && o.GetNamespace() != c.namespace {
		return apierrors.NewBadRequest(
			"the namespace of the provided object does not match the namespace sent on the request")
	}
	o.SetNamespace(c.namespace)
	if o.GetName() == "" && c.action.Verb == "create" {
		o.SetName(c.name)
	}
	if c.name != "" && o.GetName() != c.name {
		return apierrors.NewBadRequest(
			fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", o.GetName(), c.name))
	}
	return nil
}

// decode fills in an object. stray lists the fields that it does not have, or that were given twice.
func decode(body []byte, mediaType string, into runtime.Object) (stray []error, err error) {
	message, hasProtobuf := into.(protobufMessage)
	switch {
	case mediaType == runtime.ContentTypeJSON:
	case mediaType == runtime.ContentTypeYAML:
		if body, stray, err = yamlToJSON(body); err != nil {
			return nil, err
		}
	case mediaType == runtime.ContentTypeProtobuf && hasProtobuf:
		return nil, decodeProtobuf(body, message, into)
	case hasProtobuf:
		return nil, unsupportedMediaType(runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf)
	default:
		return nil, unsupportedMediaType(runtime.ContentTypeJSON, runtime.ContentTypeYAML)
	}
	var more []error
	if loose, ok := into.(*unstructured.Unstructured); ok {
		loose.Object = nil
		more, err = strictjson.UnmarshalStrict(body, &loose.Object)
		if err == nil && loose.Object == nil {
			err = errors.New("the body is empty")
		}
	} else if err = kube.CheckQuantities(body, reflect.TypeOf(into)); err == nil {
		more, err = strictjson.UnmarshalStrict(body, into)
	}
	return append(stray, more...), err
}

// yamlToJSON also reports keys that are given twice.
func yamlToJSON(body []byte) (converted []byte, repeated []error, err error) {
	if json.Valid(body) {
		return body, nil, nil
	}
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(body, &document); err != nil {
		return nil, nil, err
	}
	if budget := 2 * maxBodyBytes; !fits(&document, 0, &budget) {
		return nil, nil, fmt.Errorf("with its aliases written out, the YAML is over the limit of %d bytes or %d levels",
			2*maxBodyBytes, maxNesting)
	}
	converted, strictErr := yaml.YAMLToJSONStrict(body)
	if strictErr == nil {
		return converted, nil, nil
	}
	converted, err = yaml.YAMLToJSON(body)
	return converted, []error{strictErr}, err
}

// fits spends budget on a node's size with aliases expanded, and gives up once it is gone.
func fits(node *yamlv3.Node, depth int, budget *int) bool {
	*budget -= len(node.Value) + 1
	if *budget < 0 || depth > maxNesting {
		return false
	}
	if node.Alias != nil {
		return fits(node.Alias, depth+1, budget)
	}
	for _, child := range node.Content {
		if !fits(child, depth+1, budget) {
			return false
		}
	}
	return true
}
