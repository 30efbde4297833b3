package why

import (
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/columns"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

func (s *snapshot) answer(sub *subject) *Answer {
	var ofPods, own []Finding
	for i, p := range sub.pods {
		asked := i == 0 && sub.target.Kind == "Pod"
		for _, f := range p.diagnose(asked) {
			if !asked && isOrderlyStop(f) {
				continue
			}
			if !asked && p.superseded() {
				f.Past = true
			}
			ofPods = append(ofPods, f)
		}
	}
	s.markCascades(ofPods)

	a := &Answer{Object: sub.target.String(), Namespace: s.namespace, Inferred: !s.recorded}
	switch object := sub.object.(type) {
	case *corev1.Pod:
		asked := sub.pods[0]
		a.State = asked.state()
		ofPods = append(slices.DeleteFunc(ofPods, func(f Finding) bool { return f.pod != asked }),
			s.whyNotEvictable(asked)...)
	case *corev1.Service:
		a.State, own = s.diagnoseService(object, sub.livePods())
	case *networkingv1.Ingress:
		a.State, own = s.diagnoseIngress(object, sub.livePods())
	case *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute:
		a.State, own = s.diagnoseRoute(s.routeOf(object), sub.livePods())
	case *gatewayv1.Gateway:
		a.State, own = diagnoseGateway(object)
	case *policyv1.PodDisruptionBudget:
		a.State, own = s.diagnoseBudget(object, sub.livePods())
	case *autoscalingv2.HorizontalPodAutoscaler:
		a.State, own = s.diagnoseAutoscaler(object, sub)
	default:
		a.State, own = s.diagnoseWorkload(object, sub.livePods())
		if !anyCurrent(own) && !anyCurrent(ofPods) {
			own = append(own, s.unexplainedShortfall(object, sub.livePods())...)
		}
		if !sub.listed {
			ofPods = slices.Concat(ofPods, s.lastingBlocks(sub.livePods()), s.scalingOf(object, sub.livePods()))
		}
	}
	if !sub.listed {
		own = slices.Concat(own, s.problemsOfIngressesTo(sub), s.faultsOfRoutesTo(sub))
		a.Risks = s.risks(sub)
	}
	a.Findings = merge(append(own, ofPods...))
	a.Healthy = !anyCurrent(a.Findings)
	return a
}

// isOrderlyStop reports whether a finding is a step that every healthy rollout goes through.
// It answers why one pod is still there, and is no fault of the pod's workload or Service.
func isOrderlyStop(f Finding) bool {
	return f.ID == cause.SignalHeld.Why || f.ID == cause.PreStopRunning.Why
}

// superseded reports whether a pod is over, and its workload has moved on.
func (p *pod) superseded() bool {
	if len(p.owners) == 0 || !kube.IsFinished(p.Pod) {
		return false
	}
	job, ok := p.owners[0].(*batchv1.Job)
	hasLaterJob := len(p.owners) > 1 && p.snapshot.latestJob(p.owners[1]) != job
	return !ok || job.Status.CompletionTime != nil || hasLaterJob
}

func (p *pod) state() string {
	if p.gone {
		if !p.recorded && !p.watched {
			return "gone; only its events are left"
		}
		return "gone"
	}
	ready := "not ready"
	if kube.IsReady(p.Pod) {
		ready = "ready"
	}
	return fmt.Sprintf("%s, %s, %s", columns.PodStatus(p.Pod), ready, text.Count(p.restarts(), "restart"))
}

// risks are lint's errors and warnings about the subject and the workloads of its pods.
func (s *snapshot) risks(sub *subject) []lint.Finding {
	name := func(object kube.Object) string { return targetOf(object).Kind + "/" + object.GetName() }
	concerned := map[string]bool{sub.target.Kind + "/" + sub.target.Name: true}
	for _, p := range sub.livePods() {
		concerned["Pod/"+p.Name] = true
		for _, owner := range p.owners {
			concerned[name(owner)] = true
		}
		for _, service := range all[*corev1.Service](s) {
			concerned[name(service)] = concerned[name(service)] || graph.Selects(service, p.Labels)
		}
	}
	// These are findings here.
	ignore := []string{cause.RouteNotAccepted.Lint, cause.RouteBackendUnusable.Lint, cause.BackendMissing.Lint}
	if s.forbidden["PodDisruptionBudget"] {
		ignore = append(ignore, cause.NoBudget.Lint)
	}
	return slices.DeleteFunc(lint.Objects(s.objects, lint.Options{Ignore: ignore}).Findings, func(f lint.Finding) bool {
		return f.Severity == cause.Info || !concerned[f.Object]
	})
}
