//go:build linux

package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"
)

// reply is the API's answer to one request.
type reply struct {
	space   *Space
	request string
	code    int
	header  http.Header
	body    []byte
}

// urlOf completes a place in the namespace, such as "pods/web/status?dryRun=All". One that starts with a slash is kept.
func (s *Space) urlOf(place string) string {
	if strings.HasPrefix(place, "/") {
		return s.Config.Host + place
	}
	name := place[:strings.IndexAny(place+"/", "/?")]
	resource, err := s.mapper.ResourceFor(schema.GroupVersionResource{Resource: name})
	s.Must(err)
	prefix := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		prefix = "/api/v1"
	}
	return s.Config.Host + prefix + "/namespaces/" + s.Namespace + "/" + place
}

// send makes a request such as "GET pods/web". headers are names and values in turn.
func (s *Space) send(request string, body []byte, headers ...string) (*http.Response, error) {
	method, place, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.ctx, method, s.urlOf(place), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		r.Header.Set("Content-Type", string(types.MergePatchType))
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return s.Client.CoreV1().RESTClient().(*rest.RESTClient).Client.Do(r)
}

// call is send with a body written in YAML, and the whole answer.
func (s *Space) call(request, body string, headers ...string) reply {
	s.Helper()
	var encoded []byte
	if body != "" {
		var err error
		encoded, err = yaml.YAMLToJSON([]byte(strings.ReplaceAll(body, "\t", " ")))
		s.Must(err)
	}
	return s.callRaw(request, encoded, headers...)
}

func (s *Space) callRaw(request string, body []byte, headers ...string) reply {
	s.Helper()
	response, err := s.send(request, body, headers...)
	s.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.Must(err)
	return reply{s, request, response.StatusCode, response.Header, text}
}

// is ends the case unless the answer has the code, and fails it unless the Status's message holds each part.
func (r reply) is(code int, parts ...string) reply {
	r.space.Helper()
	if r.code != code {
		r.space.Fatalf("%s gave %d, want %d: %.600s", r.request, r.code, code, r.body)
	}
	for _, part := range parts {
		if message := decoded[metav1.Status](r).Message; !strings.Contains(message, part) {
			r.space.Errorf("%s says %q, want %q in it", r.request, message, part)
		}
	}
	return r
}

// pick fills in a JSONPath template from the answer.
func (r reply) pick(template string) string {
	r.space.Helper()
	finder := jsonpath.New("").AllowMissingKeys(true)
	r.space.Must(finder.Parse(template))
	var picked strings.Builder
	r.space.Must(finder.Execute(&picked, decoded[any](r)))
	return picked.String()
}

func (r reply) has(template, want string) reply {
	r.space.Helper()
	Equal(r.space, r.request+" "+template, r.pick(template), want)
	return r
}

func decoded[T any](r reply) (value T) {
	r.space.Helper()
	r.space.Must(json.Unmarshal(r.body, &value))
	return value
}

func (s *Space) get(place string) reply {
	s.Helper()
	return s.call("GET "+place, "").is(http.StatusOK)
}

func (s *Space) create(resource, object string) reply {
	s.Helper()
	return s.call("POST "+resource, object).is(http.StatusCreated)
}

func (s *Space) merge(place, patch string) reply {
	s.Helper()
	return s.call("PATCH "+place, patch).is(http.StatusOK)
}

func (s *Space) remove(place string) reply {
	s.Helper()
	return s.call("DELETE "+place, "").is(http.StatusOK)
}

// reaches waits until a JSONPath template gives want.
func (s *Space) reaches(place, template, want string) {
	s.Helper()
	s.Until(place+" "+template, func() error {
		if got := s.call("GET "+place, "").pick(template); got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func (s *Space) vanishes(place string) {
	s.Helper()
	s.reaches(place, "{.reason}", "NotFound")
}

// linger gives the cluster time to do what it must not. A slow one passes the check that follows.
func linger() { time.Sleep(1500 * time.Millisecond) }

// settlesAt is reaches for a state that must then last.
func (s *Space) settlesAt(place, template, want string) {
	s.Helper()
	s.reaches(place, template, want)
	linger()
	s.get(place).has(template, want)
}

// conditionOf is a template for a condition's status and reason.
func conditionOf(kind string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type==%[1]q)].status} {.status.conditions[?(@.type==%[1]q)].reason}`,
		kind)
}

const itemNames = "{.items[*].metadata.name}"

// kubectlSays runs a command that must succeed, or fail, with output that matches.
func (s *Space) kubectlSays(line string, succeeds bool, pattern string) {
	s.Helper()
	out, err := s.Kubectl(strings.Fields(line)...)
	if (err == nil) != succeeds {
		s.Fatalf("kubectl %s: %v\n%s", line, err, out)
	}
	s.Match("the output of kubectl "+line, out, pattern)
}
