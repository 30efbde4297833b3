package graph

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

func TestARolloutIsLinkedLikeADeployment(t *testing.T) {
	const pods = `selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: web}]}}`
	const rollout = "---\n{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web}, spec: {replicas: 3, "
	const others = `
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web},
  spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: web}}}`
	for _, text := range []string{
		rollout + pods + "}}",
		rollout + "workloadRef: {kind: Deployment, name: pods}}}\n---\n" +
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: pods}, spec: {replicas: 0, " + pods + "}}",
	} {
		files, err := manifest.Read([]string{"-"}, strings.NewReader(text+others))
		if err != nil {
			t.Fatal(err)
		}
		g := FromFiles(files)
		if len(g.Workloads) != 1 {
			t.Fatalf("%d workloads in\n%s", len(g.Workloads), text)
		}
		w := g.Workloads[0]
		if w.Name() != "Rollout/web" || len(w.Services) != 1 || len(w.Budgets) != 1 || w.Autoscaler == nil {
			t.Errorf("got %+v from\n%s", w, text)
		}
	}
}
