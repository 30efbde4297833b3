//go:build linux

package drill_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

const strictGovernance = `
{apiVersion: v1, kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container,
  max: {cpu: 400m, memory: 200Mi}, defaultRequest: {cpu: 100m, memory: 64Mi}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: limits}, spec: {hard: {limits.cpu: "8", limits.memory: 4Gi}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: callers},
  spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {role: caller}}}]}]}}
`

func TestTheLoadPodOnAGovernedCluster(t *testing.T) {
	if !*compare {
		t.Skip("needs -kubernetes")
	}
	needDemo(t)
	v := newVenue(t)
	v.installChart(abrupt)
	v.apply(strictGovernance)
	drill := slices.Concat([]string{"rollout", "--yes", "--load-from=pod"}, loadedDrill)

	o := v.runDrill(append(slices.Clone(drill), "--load-patch={metadata: {labels: {app: web}}}")...)
	o.must(t, 2, "nothing was changed", "service/web would take")
	o = v.runDrill(append(slices.Clone(drill), "--load-patch={spec: {nodeSelector: {pool: none}}}")...)
	o.must(t, 2, "is not scheduled", "node affinity/selector", "--load-patch")

	r := read(t, patiently(t, func() outcome { return v.runDrill(drill...) }))
	labelled := strings.Contains(strings.Join(r.Notes, " "), "role=caller")
	if !labelled || !slices.Contains(r.causes(), diagnose.StoppedWhileRouted) {
		t.Errorf("got %s", r)
	}
	t.Log(r)
}
