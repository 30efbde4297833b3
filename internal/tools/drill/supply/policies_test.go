package supply

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/throwaway"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestStandInsPodsAreBeyondPolicies(t *testing.T) {
	files, err := manifest.Read([]string{"-"}, strings.NewReader(`
{apiVersion: v1, kind: Pod, metadata: {name: cache}, spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: i}]}}}}`))
	testkit.Must(t, err)
	testkit.Must(t, exemptFromPolicies(files))
	for _, document := range files.Documents {
		applied, err := manifest.Read([]string{"-"}, strings.NewReader(string(document.JSON)))
		testkit.Must(t, err)
		for _, object := range []kube.Object{document.Object, applied.Documents[0].Object} {
			if pods, _ := podMetadata(object); pods.Labels[throwaway.BeyondPoliciesLabel] != "true" {
				t.Errorf("the pods of %s have the labels %v", object.GetName(), pods.Labels)
			}
		}
	}
}
