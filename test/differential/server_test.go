package differential

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// server is an API server that is only ever sent dry runs.
type server struct{ client rest.Interface }

func connect(t *testing.T, config *rest.Config) server {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	testenv.Must(t, err)
	return server{client.RESTClient()}
}

// answer is what a server made of an object.
type answer struct {
	Code     int32    // 0 if accepted
	Fields   []string // named in the refusal
	Messages []string
	Stored   object
}

// verdict is the part of an answer that must agree, on one line.
func (a answer) verdict() string {
	if a.Code != 0 {
		return strings.TrimSpace(fmt.Sprint(a.Code, " ", strings.Join(a.Fields, " ")))
	}
	stored, _ := json.Marshal(a.Stored) // it came from JSON
	return fmt.Sprintf("stored %.6x", sha256.Sum256(stored))
}

func (s server) dryRun(t *testing.T, obj object) answer {
	t.Helper()
	sent := (&unstructured.Unstructured{Object: obj})
	gvk := sent.GroupVersionKind()
	url := path.Join("/apis", sent.GetAPIVersion())
	if gvk.Group == "" {
		url = path.Join("/api", gvk.Version)
	}
	plural := strings.ToLower(gvk.Kind) + "s"
	kind := kube.KindFor(gvk.GroupKind())
	if kind != nil {
		plural = kind.Plural
	}
	sent.SetNamespace("")
	if kind == nil || kind.Namespaced {
		url += "/namespaces/default"
	}
	body, err := json.Marshal(obj)
	testenv.Must(t, err)
	result := s.client.Post().AbsPath(url, plural).Param("dryRun", "All").Param("fieldValidation",
		"Strict").SetHeader("Content-Type", "application/json").
		SetHeader("Accept", "application/json").Body(body).Do(t.Context())
	if refusal, ok := errors.AsType[*apierrors.StatusError](result.Error()); ok {
		return refused(refusal)
	}
	var accepted answer
	if body, err = result.Raw(); err == nil {
		if prefix := sent.GetGenerateName(); prefix != "" {
			body = regexp.MustCompile(regexp.QuoteMeta(prefix)+`\w{5}"`).ReplaceAll(body, []byte(`generated"`))
		}
		err = json.Unmarshal(generated.ReplaceAll(body, []byte("generated")), &accepted.Stored)
	}
	testenv.Must(t, err)
	dropWhatEachServerChooses(accepted.Stored)
	return accepted
}

func refused(refusal *apierrors.StatusError) answer {
	status := refusal.ErrStatus
	a := answer{Code: status.Code, Messages: []string{status.Message}}
	if status.Details != nil && len(status.Details.Causes) > 0 {
		a.Messages = nil
		for _, cause := range status.Details.Causes {
			a.Fields = append(a.Fields, cause.Field)
			a.Messages = append(a.Messages, generated.ReplaceAllString(cause.Field+": "+cause.Message, "generated"))
		}
	}
	slices.Sort(a.Fields)
	slices.Sort(a.Messages)
	a.Fields, a.Messages = slices.Compact(a.Fields), slices.Compact(a.Messages)
	return a
}

// generated matches UIDs, times and the name of the token volume.
var generated = regexp.MustCompile(
	`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:]{8}Z|kube-api-access-\w{5}`)

func dropWhatEachServerChooses(stored object) {
	unstructured.RemoveNestedField(stored, "metadata", "managedFields")
	unstructured.RemoveNestedField(stored, "metadata", "resourceVersion")
	spec, _ := stored["spec"].(object)
	switch stored["kind"] {
	case "Service":
		if address, _ := spec["clusterIP"].(string); address != "" && address != "None" {
			spec["clusterIP"], spec["clusterIPs"] = "allocated", "allocated"
		}
		for _, at := range slotsOf(spec, "spec", "", nil) {
			if at.key == "nodePort" || at.key == "healthCheckNodePort" {
				at.set("allocated")
			}
		}
	case "PersistentVolumeClaim":
		if spec["storageClassName"] == "local" { // the reference has no default class
			delete(spec, "storageClassName")
		}
	case "CustomResourceDefinition":
		delete(stored, "status") // evenkeel establishes it at once, Kubernetes a moment later
	case "Ingress":
		if spec["ingressClassName"] == "evenkeel" {
			delete(spec, "ingressClassName")
		}
	}
}
