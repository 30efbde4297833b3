package scenario

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// errKeptOut ends a scenario whose pods the path's own check never lets in. Its findings are in the result.
var errKeptOut = errors.New("the pods fail the path's own health check")

func (s *Setup) rejectionsOf(uid types.UID) (all []diagnose.Rejection) {
	if s.Model == nil {
		return nil
	}
	for _, rejection := range s.Model.Balancer.Rejections(uid) {
		all = append(all, diagnose.Rejection(rejection))
	}
	return all
}

// keptOutSince returns since when a pod has given a bad status to a check that it must pass, or zero.
func (s *Setup) keptOutSince(pod follow.PodHistory) time.Time {
	all := s.rejectionsOf(pod.UID)
	if len(all) == 0 || !s.Path.NeedsCheckToPass() || pod.Object.DeletionTimestamp != nil {
		return time.Time{}
	}
	if last := all[len(all)-1]; last.To.IsZero() && last.Status != 0 {
		return last.From
	}
	return time.Time{}
}

// awaitsCheck is a condition for await: no pod is kept out by the path's own check.
func (s *scenarioRun) awaitsCheck() string {
	for _, pod := range s.live() {
		if !s.keptOutSince(pod).IsZero() {
			return "pod " + pod.Name + " fails the health check of " + s.Path.Name
		}
	}
	return ""
}

// keptOutForGood reports whether a pod has failed the path's check for longer than the user will wait.
// One that is being rolled back holds nothing up.
func (s *scenarioRun) keptOutForGood() bool {
	return slices.ContainsFunc(s.live(), func(pod follow.PodHistory) bool {
		since := s.keptOutSince(pod)
		return !since.IsZero() && time.Since(since) > s.Wait && !includes(s.undone, pod)
	})
}

// failAsKeptOut judges pods that the path's check did not let in before any disruption.
func (s *scenarioRun) failAsKeptOut() error {
	o := s.observation()
	o.Since, o.Behind = o.Until, diagnose.Behind{Path: s.Path, Modelled: true}
	for i := range o.Pods {
		o.Pods[i].Rejections = s.rejectionsOf(o.Pods[i].UID)
	}
	s.result.Findings = diagnose.JudgePathCheck(o)
	return errKeptOut
}
