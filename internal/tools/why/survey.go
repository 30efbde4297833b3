package why

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// Survey is what is wrong in a namespace.
type Survey struct {
	Namespace string `json:"namespace"`
	Objects   int    `json:"objects"` // how many were asked about
	Healthy   bool   `json:"healthy"`
	// Problems are the answers that have a current finding, worst first. They have no risks.
	Problems []*Answer `json:"problems"`
	Inferred bool      `json:"inferred"`
	Notes    []string  `json:"notes,omitempty"`
}

// mostExamined limits the pods of a survey of which more is read than their status and events.
const mostExamined = 60

// Survey asks about every object of a namespace that no other controls. It ignores the question's target.
func (c *Cluster) Survey(ctx context.Context, q Question) (*Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	q.Target = Target{}
	s, err := c.readSnapshot(ctx, q)
	if err != nil {
		return nil, err
	}
	s.allPods = slices.DeleteFunc(s.pods(), func(p *pod) bool { return p.gone })
	examined := s.podsToExamine()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, p := range examined {
		group.Go(func() error { return c.readPod(ctx, p, reading{probes: q.RepeatProbes, logs: true, past: true}) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	c.readConfigChanges(ctx, s, examined)
	s.now = time.Now()
	survey, err := s.survey()
	if err != nil {
		return nil, err
	}
	for _, answer := range survey.Problems {
		group.Go(func() error {
			c.addPodText(ctx, s, answer.Findings)
			return nil
		})
	}
	err = group.Wait()
	survey.Notes = s.notes
	return survey, err
}

// podsToExamine takes a few of each owner's pods, the troubled ones first.
func (s *snapshot) podsToExamine() (chosen []*pod) {
	taken := map[kube.Object]int{}
	for _, p := range s.allPods {
		var owner kube.Object = p.Pod
		if len(p.owners) > 0 {
			owner = p.owners[0]
		}
		if taken[owner] == mostProbed || p.Status.Phase == corev1.PodSucceeded {
			continue
		}
		if len(chosen) == mostExamined {
			s.addNote("Beyond the first %d, pods were judged only by their status and events.", mostExamined)
			break
		}
		taken[owner]++
		chosen = append(chosen, p)
	}
	return chosen
}

func (s *snapshot) survey() (*Survey, error) {
	survey := &Survey{Namespace: s.namespace, Problems: []*Answer{}, Inferred: !s.recorded}
	gravity := map[*Answer]int{}
	for _, object := range s.objects {
		target := targetOf(object)
		if shortNames[target.Kind] == "" || len(s.owners(object)) > 0 {
			continue
		}
		sub, err := s.resolve(target)
		if err != nil {
			return nil, err
		}
		sub.listed = true
		answer := s.answer(sub)
		spec, _ := kube.PodSpec(object)
		makesPods := spec != nil
		answer.Findings = slices.DeleteFunc(answer.Findings, func(f Finding) bool {
			isWorkloads := f.pod != nil && !makesPods && f.ID != cause.BudgetsOverlap.Why
			return f.Past || isWorkloads
		})
		survey.Objects++
		if len(answer.Findings) > 0 {
			answer.Risks = []lint.Finding{}
			survey.Problems, gravity[answer] = append(survey.Problems, answer), gravityOf(sub, answer, makesPods)
		}
	}
	slices.SortStableFunc(survey.Problems, func(a, b *Answer) int { return cmp.Compare(gravity[a], gravity[b]) })
	survey.Healthy = len(survey.Problems) == 0
	return survey, nil
}

// The order of a survey. A workload comes before the Service that fails with it.
const (
	workloadDown = iota
	entranceDown
	workloadImpaired
	jobFailing
	safeguardFailing
	passing
)

func gravityOf(sub *subject, answer *Answer, makesPods bool) int {
	serves := slices.ContainsFunc(sub.pods, func(p *pod) bool { return kube.IsReady(p.Pod) })
	switch kind := sub.target.Kind; {
	case rank(answer.Findings[0]) > 0:
		return passing
	case kind == "PodDisruptionBudget", kind == "HorizontalPodAutoscaler":
		return safeguardFailing
	case kind == "Job", kind == "CronJob":
		return jobFailing
	case !makesPods:
		return entranceDown
	case !serves:
		return workloadDown
	}
	return workloadImpaired
}

// WriteText prints each object in trouble with its causes, and leaves the evidence to a question about it.
func (s *Survey) WriteText(out io.Writer, width int) error {
	page := newPage(out, width)
	checked := text.Count(s.Objects, "object")
	if s.Healthy {
		page.line(page.green, "", fmt.Sprintf("namespace %s: nothing is wrong now with its %s.", s.Namespace, checked))
	} else {
		page.line(page.bold, "",
			fmt.Sprintf("namespace %s: %d of %s in trouble, worst first", s.Namespace, len(s.Problems), checked))
	}
	for _, answer := range s.Problems {
		page.gap()
		page.line(page.bold, "", answer.Object+": "+answer.State)
		for _, f := range answer.Findings {
			page.line(page.red, "  - ", fmt.Sprintf("%s [%s]", f.Cause, f.ID))
		}
	}
	if !s.Healthy {
		page.gap()
		page.line(page.plain, "", fmt.Sprintf("`evenkeel why -n %s %s` gives the evidence and what to do.",
			s.Namespace, s.Problems[0].Object))
	}
	return page.finish(out, s.Notes)
}
