package api

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/server/pki"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

const (
	configMaps  = "/api/v1/namespaces/default/configmaps"
	pods        = "/api/v1/namespaces/default/pods"
	deployments = "/apis/apps/v1/namespaces/default/deployments"

	yamlType      = "application/yaml"
	applyType     = "application/apply-patch+yaml"
	mergeType     = "application/merge-patch+json"
	strategicType = "application/strategic-merge-patch+json"
	jsonPatchType = "application/json-patch+json"
	tableAccept   = "application/json;as=Table;v=v1;g=meta.k8s.io"

	webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: app, image: "app:1", ports: [{containerPort: 80}], resources: {requests: {cpu: "0.5"}}}
      - {name: side, image: "side:1"}
`
	scheduledPod = `{metadata: {name: p}, spec: {nodeName: node-1, containers: [{name: app, image: "app:1"}]}}`
)

// testAPI is a server on loopback, as one user sees it.
type testAPI struct {
	t      testing.TB
	server *Server
	config *rest.Config
	client kubernetes.Interface
	http   *http.Client
	stop   func()
}

func startAPI(t testing.TB, adjust ...func(*Config)) *testAPI {
	t.Helper()
	keys, err := pki.Load(t.TempDir(), nil)
	must(t, err)
	node := newFakeNode()
	config := Config{Registry: registry.InMemory(), PKI: keys, Pods: node, Timelines: node}
	for _, change := range adjust {
		change(&config)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	server := New(config)
	a := &testAPI{t: t, server: server, stop: func() { cancel(); <-stopped }}
	go func() {
		defer close(stopped)
		if err := server.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		a.stop()
		must(t, config.Registry.Close())
	})
	a.config = pki.RESTConfig("https://"+listener.Addr().String(), keys.CA, keys.Admin)
	a = a.as(keys.Admin)
	a.do("GET /readyz", "", "").want(http.StatusOK)
	return a
}

// as is the same server, seen with another credential.
func (a *testAPI) as(credential pki.Credential) *testAPI {
	other := *a
	other.config = pki.RESTConfig(a.config.Host, a.config.CAData, credential)
	other.config.WarningHandler = rest.NoWarnings{}
	var err error
	other.http, err = rest.HTTPClientFor(other.config)
	must(a.t, err)
	other.client = kubernetes.NewForConfigOrDie(other.config)
	return &other
}

func (a *testAPI) asUser(name string, groups ...string) *testAPI {
	credential, err := a.server.config.PKI.IssueClient(name, groups...)
	must(a.t, err)
	return a.as(credential)
}

type answer struct {
	t       testing.TB
	request string
	code    int
	header  http.Header
	body    string
}

// open sends "METHOD /path". headers are names and values in turn.
func (a *testAPI) open(request, contentType, body string, headers ...string) *http.Response {
	a.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(a.t.Context(), method, a.config.Host+path, strings.NewReader(body))
	must(a.t, err)
	r.Header.Set("Content-Type", contentType)
	r.Header.Set("User-Agent", "tester/1.0")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	response, err := a.http.Do(r)
	must(a.t, err)
	return response
}

func (a *testAPI) do(request, contentType, body string, headers ...string) answer {
	a.t.Helper()
	response := a.open(request, contentType, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(a.t, err)
	return answer{a.t, request, response.StatusCode, response.Header, string(text)}
}

func (a *testAPI) get(path string, headers ...string) answer {
	a.t.Helper()
	return a.do("GET "+path, "", "", headers...)
}

func (a *testAPI) create(path, yaml string) answer {
	a.t.Helper()
	return a.do("POST "+path, yamlType, yaml).want(http.StatusCreated)
}

// want checks the code, and that the body has each of parts. Escaped quotes match plain ones.
func (a answer) want(code int, parts ...string) answer {
	a.t.Helper()
	if a.code != code {
		a.t.Fatalf("%s: got %d, want %d: %.2000s", a.request, a.code, code, a.body)
	}
	for _, part := range parts {
		if !strings.Contains(strings.ReplaceAll(a.body, `\"`, `"`), part) {
			a.t.Errorf("%s: the answer lacks %s: %.2000s", a.request, part, a.body)
		}
	}
	return a
}

func (a answer) without(parts ...string) answer {
	a.t.Helper()
	for _, part := range parts {
		if strings.Contains(a.body, part) {
			a.t.Errorf("%s: the answer has %s: %.2000s", a.request, part, a.body)
		}
	}
	return a
}

func (a answer) warns(part string) answer {
	a.t.Helper()
	warnings := a.header.Values("Warning")
	if !strings.Contains(strings.ReplaceAll(strings.Join(warnings, "\n"), `\"`, `"`), part) {
		a.t.Errorf("%s: no warning has %s: %q", a.request, part, warnings)
	}
	return a
}

func (a answer) resourceVersion() string {
	a.t.Helper()
	return parsed[struct {
		Metadata struct{ ResourceVersion string }
	}](a).Metadata.ResourceVersion
}

func parsed[T any](a answer) (value T) {
	a.t.Helper()
	must(a.t, json.Unmarshal([]byte(a.body), &value))
	return value
}

var must = testkit.Must
