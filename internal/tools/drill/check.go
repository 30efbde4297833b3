package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/loadpod"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/preflight"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/restore"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Check finds out, without a change, whether the drill can run on a real cluster and be undone.
// It returns what the user should know before agreeing to it.
func (d *Drill) Check(ctx context.Context) (warnings []string, _ error) {
	setup := d.setup()
	chosen := pick.If(d.options.Scenarios, func(s *scenario.Scenario) bool { return s.Unsupported(setup) == "" })
	if err := preflight.CheckAccess(ctx, d.client, d.needs(chosen)); err != nil {
		return nil, err
	}
	if d.startsLoadPod() {
		notes, err := loadpod.DryRun(ctx, d.client, d.loadPodOptions())
		if err != nil {
			return nil, fmt.Errorf("nothing was changed: %w", err)
		}
		warnings = notes
	}
	pods, err := d.targetPods(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range chosen {
		if downtime := s.Downtime(ctx, setup, pods); downtime != "" {
			warnings = append(warnings, "DOWNTIME in "+s.Name+": "+downtime+".")
		}
	}
	rivals := d.rivals(ctx, chosen)
	for _, rival := range rivals {
		warnings = append(warnings, "Warning: "+rival+".")
	}
	if len(rivals) > 0 {
		warnings = append(warnings, "A change by anyone else makes the scenario inconclusive.")
	}
	return warnings, nil
}

func editsTarget(s *scenario.Scenario) bool {
	return s == scenario.Rollout || s == scenario.Startup || s == scenario.BadRelease
}

func (d *Drill) rivals(ctx context.Context, chosen []*scenario.Scenario) []string {
	if slices.Contains(chosen, scenario.During) {
		return nil
	}
	rivals := preflight.Rivals(ctx, d.client, d.target, preflight.Use{Edits: slices.ContainsFunc(chosen, editsTarget)})
	if slices.Contains(chosen, scenario.Outage) {
		use := preflight.Use{Edits: true, ScalesToZero: true}
		rivals = append(rivals, preflight.Rivals(ctx, d.client, d.dependency, use)...)
	}
	return rivals
}

func (d *Drill) targetPods(ctx context.Context) (pods []*corev1.Pod, _ error) {
	list, err := d.client.CoreV1().Pods(d.target.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: d.target.Selector.String()})
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", d.target.Ref, err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; d.target.Owns(pod) && pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// needs leaves out what Prepare has used already, and what a drill can do without.
func (d *Drill) needs(chosen []*scenario.Scenario) (needs []preflight.Need) {
	need := func(purpose, resource string, verbs ...string) {
		needs = append(needs, preflight.Needs(purpose, d.target.Namespace, resource, "", verbs...)...)
	}
	const timelines = "the timelines"
	needs = preflight.Needs(timelines, d.target.Namespace, d.target.Resource()+".apps", d.target.Name, "get")
	need(timelines, "pods", "list", "watch")
	if d.cluster.Records {
		need(timelines, "pods/timeline", "get")
	} else {
		need(timelines, "endpointslices.discovery.k8s.io", "list", "watch")
		need(timelines, "events", "list", "watch")
	}
	if d.endpoint == nil {
		need("seeing a worker stop", "pods/log", "get")
	}
	if d.startsLoadPod() {
		need("the load pod", "pods", "create", "get", "patch", "delete")
		need("the load pod", "pods/exec", "create")
	}
	if plan := d.options.Jobs; plan != nil {
		namespace := cmp.Or(plan.In.Namespace, d.target.Namespace)
		needs = append(needs, preflight.Needs("the job commands", namespace, "pods/exec", "", "create")...)
		if plan.In.Name == "" {
			need("the pod of the job commands", "pods", "create", "patch", "delete")
		}
	}
	for _, s := range chosen {
		switch {
		case editsTarget(s):
			needs = append(needs, needsToChange(s.Name, d.target, true)...)
		case s == scenario.Outage:
			needs = append(needs, needsToChange(s.Name, d.dependency, d.dependency.Kind == workload.DaemonSet)...)
		case s == scenario.Evict:
			need(s.Name, "pods/eviction", "create")
		case s == scenario.Pause, s == scenario.Hang, s == scenario.SlowDependency:
			need(s.Name, "pods/faults", "update")
		}
	}
	return needs
}

// needsToChange covers the change and its undo.
func needsToChange(name string, w *workload.Workload, newTemplate bool) []preflight.Need {
	undoing, history := "undoing "+name, restore.HistoryResource(w.Ref)+".apps"
	needs := slices.Concat(
		preflight.Needs(name, w.Namespace, w.Resource()+".apps", w.Name, "get", "patch"),
		preflight.Needs(undoing, w.Namespace, history, "", "list", "patch"),
	)
	if newTemplate {
		needs = append(needs, preflight.Needs(undoing, w.Namespace, history, "", "delete")...)
	}
	if newTemplate && w.Kind == workload.StatefulSet {
		needs = append(needs, preflight.Needs(undoing, w.Namespace, "pods", "", "delete")...)
	}
	return needs
}
