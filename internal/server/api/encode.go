package api

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

const protobufMagic = "k8s\x00"

// protobufMessage is what the Go types of built-in kinds are.
type protobufMessage interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// format is how a client wants an answer written.
type format struct {
	mediaType string
	// as is empty for the objects themselves, or one of the shapes below.
	as string
	// asVersion is the apiVersion of that shape.
	asVersion string
}

const (
	asTable        = "Table"
	asMetadata     = "PartialObjectMetadata"
	asMetadataList = "PartialObjectMetadataList"
)

// negotiate picks the first of the client's Accept types that the endpoint can give.
func (c *call) negotiate() (format, error) {
	accept := c.request.Header.Get("Accept")
	if accept == "" {
		return format{mediaType: runtime.ContentTypeJSON}, nil
	}
	for offer := range strings.SplitSeq(accept, ",") {
		mediaType, parameters, err := mime.ParseMediaType(offer)
		if err != nil {
			continue
		}
		if mediaType == "*/*" || mediaType == "application/*" {
			mediaType = runtime.ContentTypeJSON
		}
		f := format{mediaType: mediaType, as: parameters["as"], asVersion: parameters["g"] + "/" + parameters["v"]}
		if c.canGive(f) {
			return f, nil
		}
	}
	return format{}, statusError(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
		"none of the types in the Accept header can be given here; application/json always can")
}

func (c *call) canGive(f format) bool {
	if f.as != "" && f.asVersion != "meta.k8s.io/v1" && f.asVersion != "meta.k8s.io/v1beta1" {
		return false
	}
	asYAML := f.mediaType == runtime.ContentTypeYAML && c.action.Verb != "watch"
	text := f.mediaType == runtime.ContentTypeJSON || asYAML
	binary := f.mediaType == runtime.ContentTypeProtobuf
	switch f.as {
	case "":
		builtInBinary := binary && c.resource.defined == nil && !c.resource.IsGatewayAPI()
		return text || builtInBinary
	case asTable:
		return text && c.resource.stored != nil && c.endpoint.body == c.resource.Kind
	case asMetadata, asMetadataList:
		return text || binary
	}
	return false
}

func encode(value runtime.Object, mediaType string) ([]byte, error) {
	switch mediaType {
	case runtime.ContentTypeYAML:
		return yaml.Marshal(value)
	case runtime.ContentTypeProtobuf:
		raw, err := value.(interface{ Marshal() ([]byte, error) }).Marshal()
		if err != nil {
			return nil, err
		}
		envelope := runtime.Unknown{Raw: raw}
		envelope.SetGroupVersionKind(value.GetObjectKind().GroupVersionKind())
		out := make([]byte, len(protobufMagic)+envelope.Size())
		_, err = envelope.MarshalTo(out[copy(out, protobufMagic):])
		return out, err
	}
	return json.Marshal(value)
}

// send answers with a value that is already in the shape that the client asked for.
func (c *call) send(code int, value runtime.Object, f format) error {
	body, err := encode(value, f.mediaType)
	if err != nil {
		return err
	}
	if f.mediaType == runtime.ContentTypeJSON {
		body = c.finishJSON(body)
	}
	c.awaitRoutes()
	c.sendBytes(code, f.mediaType, body)
	return nil
}

// sendJSON answers in JSON whatever the client asked for; client-go goes by the answer's type.
func (c *call) sendJSON(code int, value any) error {
	body, err := json.Marshal(value)
	if err == nil {
		c.sendBytes(code, runtime.ContentTypeJSON, c.finishJSON(body))
	}
	return err
}

func (c *call) finishJSON(body []byte) []byte {
	var indented bytes.Buffer
	if isSet(c.query, "pretty") && json.Indent(&indented, body, "", "  ") == nil {
		body = indented.Bytes()
	}
	return append(body, '\n')
}

func (c *call) sendBytes(code int, contentType string, body []byte) {
	c.writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.beginAnswer(code, contentType)
	_, _ = c.writer.Write(body) // a client that has gone cannot be told
}

func (c *call) beginAnswer(code int, contentType string) {
	c.releaseMemory() // a client that reads slowly must not hold up others
	c.writer.Header().Set("Content-Type", contentType)
	// The client's time starts now: a write that waited for the disk has happened, and must be answered.
	_ = http.NewResponseController(c.writer).SetWriteDeadline(time.Now().Add(transferTimeout))
	c.writer.WriteHeader(code)
}
