package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

// panel is the answer about the object that was chosen.
type panel struct {
	state
	// Answer is nil where why cannot be asked.
	Answer   *why.Answer
	Timeline []entry
	// Spec is a NetworkPolicy's, as YAML.
	Spec  string
	Notes []string
}

// entry is a line of a pod's timeline: one record, or a run of like ones.
type entry struct {
	Time, Text string
	Repeats    int
	Last       string
}

const mostEntries = 100

var errNotFound = errors.New("it does not exist any more")

// explain tells of an object. For a pod, uid picks among those that have had its name.
func (d *Dashboard) explain(ctx context.Context, asked ref, uid types.UID) (*panel, error) {
	m, err := d.now(ctx, longestWindow)
	if err != nil {
		return nil, err
	}
	p := &panel{state: state{ref: asked}}
	for _, one := range m.cards() {
		if one.ref == asked {
			p.state = one.state
		}
	}
	if asked.Kind == policyKind {
		return p, p.describePolicy(m)
	}
	target, err := why.ParseTarget(asked.Object())
	if err != nil {
		return nil, err
	}
	question := why.Question{Namespace: asked.Namespace, Target: target, RepeatProbes: d.options.RepeatProbes}
	var namesakes []follow.PodHistory // oldest first
	for _, history := range m.pods {
		if history.Gone && !history.Recalled {
			question.Seen = append(question.Seen, history)
		}
		if target.Kind == "Pod" && history.Namespace == asked.Namespace && history.Name == asked.Name {
			namesakes = append(namesakes, history)
		}
	}
	if i := slices.IndexFunc(namesakes, func(h follow.PodHistory) bool { return h.UID == uid }); i >= 0 {
		pod := namesakes[i]
		if err := d.readRecords(ctx, &pod, time.Now()); err != nil {
			return nil, err
		}
		p.Timeline = entries(pod.Records)
		if pod.Gone && len(namesakes) > 1 { // why goes by names, and may speak of another pod
			p.describeEnd(pod.Pod)
			return p, nil
		}
	}
	p.Answer, err = m.why.Explain(ctx, question)
	if err != nil {
		return nil, err
	}
	p.Status = p.Answer.State
	if !p.Answer.Healthy { // it says the same, with evidence; but it does not know of automatic certificates
		p.Facts = slices.DeleteFunc(p.Facts, func(f fact) bool { return !strings.HasPrefix(f.Text, certificateFact) })
	}
	return p, nil
}

// describeEnd says how each container of a deleted pod stopped.
func (p *panel) describeEnd(pod timeline.Pod) {
	p.Status = "gone; another pod has had its name"
	for _, run := range pod.Runs() {
		if run.Stopping.Reason != timeline.StopDeleted || run.Exit.Time.IsZero() {
			continue
		}
		after := timeline.Brief(run.Exit.Time.Sub(run.Stopping.Time))
		if run.Kill.Time.IsZero() {
			p.say(good, "Container %s exited with code %d, %s after the pod was deleted.",
				run.Container, run.Exit.ExitCode, after)
			continue
		}
		p.say(bad, "Container %s was killed with SIGKILL: it was still running %s after the pod was deleted, and its "+
			"grace period was %s. Make it exit on the stop signal or, if it only needs longer, raise "+
			"`terminationGracePeriodSeconds`.", run.Container, after, timeline.Brief(run.Stopping.Duration))
	}
	if len(p.Facts) == 0 {
		p.Notes = append(p.Notes, "Nothing more is known of how it ended than its timeline shows.")
	}
}

func (p *panel) describePolicy(m *moment) error {
	for _, policy := range all[*networkingv1.NetworkPolicy](m) {
		if policy.Namespace != p.Namespace || policy.Name != p.Name {
			continue
		}
		spec, err := yaml.Marshal(policy.Spec)
		p.Spec, p.Status = string(spec), effectOf(&policy.Spec)
		p.Notes = []string{"In each direction, a pod that policies select gets only what one of them allows."}
		if !m.onEvenkeel {
			p.Notes = append(p.Notes, "The API does not show whether this cluster's network plugin enforces it.")
		}
		return err
	}
	return fmt.Errorf("%s: %w", p.Object(), errNotFound)
}

// entries lists the last records.
func entries(records []timeline.Record) (list []entry) {
	for _, record := range records {
		at, text := record.Time.Local().Format("15:04:05.000"), record.Describe()
		if record.Inferred {
			text += " (inferred)"
		}
		if last := len(list) - 1; last >= 0 && list[last].Text == text {
			list[last].Repeats++
			list[last].Last = clock(record.Time)
		} else {
			list = append(list, entry{Time: at, Text: text})
		}
	}
	return list[max(0, len(list)-mostEntries):]
}
