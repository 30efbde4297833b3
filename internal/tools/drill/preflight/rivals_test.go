package preflight

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// answers holds YAML by the last part of a path. Everything else is forbidden.
type answers map[string]string

func (a answers) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	text, known := a[path.Base(request.URL.Path)]
	if !known {
		response.WriteHeader(http.StatusForbidden)
		return response.Result(), nil
	}
	body, err := yaml.YAMLToJSON([]byte(text))
	response.Body.Write(body)
	return response.Result(), err
}

func TestRivals(t *testing.T) {
	const argo = "annotations: {argocd.argoproj.io/tracking-id: x}"
	const helm = "labels: {helm.toolkit.fluxcd.io/name: chart, helm.toolkit.fluxcd.io/namespace: flux}"
	const owned = "ownerReferences: [{kind: Kafka, name: events, controller: true}]"
	application := func(automated string) answers {
		return answers{"applications": "{items: [{metadata: {name: app}, spec: {syncPolicy: {automated: " + automated +
			"}}, status: {resources: [{kind: Deployment, namespace: shop, name: web}]}}]}"}
	}
	scaler := func(owners string, most int) answers {
		return answers{"horizontalpodautoscalers": fmt.Sprintf("{items: [{metadata: {name: h, ownerReferences: [%s]}, "+
			"spec: {minReplicas: 2, maxReplicas: %d, scaleTargetRef: {kind: Deployment, name: web}}}]}", owners, most)}
	}
	edit, outage := Use{Edits: true}, Use{Edits: true, ScalesToZero: true}
	for name, c := range map[string]struct {
		metadata string
		api      answers
		use      Use
		want     string
	}{
		"nobody":                 {"", nil, edit, ""},
		"Argo CD with self-heal": {argo, application("{selfHeal: true}"), edit, "Application app heals"},
		"Argo CD without it":     {argo, application("{prune: true}"), edit, ""},
		"Argo CD, unreadable":    {argo, nil, edit, "cannot see its Application"},
		"a Kustomization":        {"labels: {kustomize.toolkit.fluxcd.io/name: all}", nil, edit, "Kustomization all"},
		"drift detection": {
			helm, answers{"chart": "spec: {driftDetection: {mode: enabled}}"}, edit, "chart -n flux",
		},
		"no drift detection":    {helm, answers{"chart": "spec: {}"}, edit, ""},
		"an operator":           {owned, nil, edit, "Kafka/events owns"},
		"an operator and evict": {owned, nil, Use{}, ""},
		"an autoscaler":         {"", scaler("", 5), Use{}, "HorizontalPodAutoscaler h"},
		"an autoscaler held":    {"", scaler("", 2), edit, ""},
		"an autoscaler at zero": {"", scaler("", 5), outage, ""},
		"KEDA": {
			"", scaler("{kind: ScaledObject, name: q, controller: true}", 5), outage, "ScaledObject q",
		},
		"an unreadable autoscaler": {
			"managedFields: [{manager: kube-controller-manager, subresource: scale}]", nil, edit, "has scaled",
		},
	} {
		text, err := yaml.YAMLToJSON([]byte("metadata: {name: web, namespace: shop, " + c.metadata + "}"))
		if err != nil {
			t.Fatal(err)
		}
		w, err := workload.Decode(workload.Deployment, text)
		if err != nil {
			t.Fatal(err)
		}
		client := kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://fake", Transport: c.api, QPS: -1})
		got := strings.Join(Rivals(t.Context(), client, w, c.use), "\n")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
