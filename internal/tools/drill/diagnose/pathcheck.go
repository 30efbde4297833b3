package diagnose

import (
	"cmp"
	"fmt"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Rejection is a time in which a path's own check kept a running pod out. To is zero if it lasted.
type Rejection struct {
	timeline.Interval
	// Status is what the pod answered. It is 0 if the check timed out.
	Status int
}

// JudgePathCheck names the cause for pods that a path's own check keeps out before any disruption.
func JudgePathCheck(o Observation) []Finding {
	e := &examination{Observation: &o}
	e.examinePathCheck()
	findings := merge(e.instances)
	for i := range findings {
		findings[i].Severity = Error
	}
	return findings
}

// examinePathCheck covers pods that the path's own check kept out while they were in service.
func (e *examination) examinePathCheck() {
	// A check is meant to fail while drill freezes a pod or takes its dependency away.
	if fault := e.Scenario.Fault; fault == DependencyFault || fault == BriefFreeze || fault == LastingFreeze {
		return
	}
	for i := range e.Pods {
		pod := &e.Pods[i]
		deletion, _ := pod.First(timeline.PodDeleted, time.Time{})
		for _, rejection := range pod.Rejections {
			inService := rejection.From.Before(e.end(deletion.Time))
			if inService && !e.end(rejection.To).Before(e.Since) {
				e.examineRejection(pod, rejection)
			}
		}
	}
}

func (e *examination) examineRejection(pod *Pod, rejection Rejection) {
	path, check := e.Behind.Path, e.Behind.HealthCheck
	out := e.add(&instance{id: PathCheckFails, pod: pod, evidence: timeline.Interval{From: e.Since, To: e.Since}})
	e.rules[byGuess] = append(e.rules[byGuess], rule{cause: out, fits: func(l *loss) bool {
		return l.failure == noEndpoint && l.during(rejection.From.Add(-slack), e.end(rejection.To).Add(slack))
	}})
	if rejection.Status == 0 {
		out.checkOverdue = true
		out.text = fmt.Sprintf("pod %s did not answer the health check of %s within %s, and was taken out",
			pod.Name, path.Name, timeline.Brief(cmp.Or(check.Timeout, check.Interval)))
		out.remedy = "Make the pod answer the check sooner, or give the check a longer timeout."
		return
	}
	out.text = fmt.Sprintf("pod %s answered %d to the health check of %s, GET %s",
		pod.Name, rejection.Status, path.Name, check.Path)
	out.remedy = "Point the check at a page that answers 200, such as the readiness probe's, with " +
		cmp.Or(check.Setting, "the proxy's own setting") +
		". If it is set outside the manifests, give it with --assume check=PATH."
	// A pod that passed in the end was only warming up, which is what the check is for.
	out.always = rejection.To.IsZero()
	// One that was deleted before drill had given up on it might yet have passed.
	_, deleted := pod.First(timeline.PodDeleted, time.Time{})
	waitedFor := !deleted || e.Unsettled != ""
	out.proven = out.always && waitedFor && path.NeedsCheckToPass()
	switch {
	case !path.NeedsCheckToPass():
		out.text += ", and gets traffic only for as long as every pod fails it"
	case path.Gate.On && out.always:
		out.text += ", so its readiness gate stays shut and a rollout stalls"
	default:
		out.text += ", and so got no traffic"
	}
}
