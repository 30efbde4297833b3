package lint

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

func (l *linter) checkBudgetsOf(w *graph.Workload) {
	replicas, hasScale := w.MinReplicas()
	scalesUp := w.Autoscaler != nil && w.Autoscaler.Spec.MaxReplicas > 1
	replicated := replicas > 1 || scalesUp
	if hasScale && replicated && len(w.Budgets) == 0 && !l.mayBeUnread(w.Node, "PodDisruptionBudget") {
		// A budget cannot keep the only pod without blocking every drain.
		moot := replicas < 2 || l.natureOf(w).leads
		l.add(infoIf(moot, cause.NoBudget), w.Node, specPath.Child("replicas"),
			fmt.Sprintf("a drain may evict all of its %s%s at once", pods(replicas), atMinimum(w)), generalRemedy)
	}
	for _, b := range w.Budgets {
		if first := w.Budgets[0]; b.Name() != first.Name() { // PDB-9
			apart := l.Alternatives && b.Closeness(w.Node) != first.Closeness(w.Node)
			l.add(errorOnlyIf(!apart, cause.BudgetsOverlap), b.Node, specPath.Child("selector"),
				fmt.Sprintf("%s also matches the pods of %s, and a pod with 2 budgets cannot be evicted at all, "+
					"so every drain hangs", first.Name(), w.Name()), generalRemedy, first.Node, w.Node)
		}
	}
}

func (l *linter) checkBudget(b *graph.Budget) {
	at := specPath.Child("selector")
	if b.Spec.Selector == nil {
		l.add(cause.BudgetSelectsNothing, b.Node, at,
			"with no selector the budget protects 0 pods", generalRemedy)
		return
	}
	if len(b.Selected) == 0 {
		if !graph.UsesGeneratedLabel(b.Spec.Selector.MatchLabels) && !l.mayBeUnread(b.Node, workloadKinds...) {
			l.add(cause.BudgetSelectsNothing, b.Node,
				at, fmt.Sprintf("%s matches 0 pods here, so the budget protects none unless they are defined elsewhere",
					metav1.FormatLabelSelector(b.Spec.Selector)),
				l.selectorRemedy(b.Node, b.Spec.Selector.MatchLabels))
		}
		return
	}
	countsPods := b.Spec.MinAvailable != nil && b.Spec.MinAvailable.Type == intstr.Int // PDB-1
	dependsOnCount := b.Spec.MinAvailable != nil && b.Spec.MinAvailable.String() != "100%"
	total, qualifier := 0, ""
	var involved []*graph.Node
	for _, w := range b.Selected {
		replicas, hasScale := w.MinReplicas()
		switch {
		case w.IsJob():
			consequence := "they count as healthy replicas, so while they run a drain may evict that many more of " +
				"the pods that serve, or be held up by them"
			if !countsPods {
				consequence = "a Job has no scale, so while one of them exists the budget allows 0 evictions"
			}
			l.add(cause.BudgetSelectsJob, b.Node, at, fmt.Sprintf("the selector matches the pods of %s; %s",
				w.Name(), consequence), generalRemedy)
			continue
		case w.Kind() == "Pod" && metav1.GetControllerOfNoCopy(w.Object) == nil:
			replicas = 1
			if !countsPods { // PDB-4
				replicas = 0
			}
		case !hasScale,
			l.midApply && dependsOnCount && mayGetAutoscaler(w),
			l.Alternatives && slices.ContainsFunc(involved, func(s *graph.Node) bool { return s.Name() == w.Name() }):
			return // the number of pods is not known
		}
		total += replicas
		involved = append(involved, w.Node)
		if w.Autoscaler != nil {
			involved, qualifier = append(involved, w.Autoscaler.Node), atMinimum(w)
		}
	}
	if total > 0 {
		l.checkAllowance(b, total, pods(total)+qualifier, involved)
	}
}

// mayGetAutoscaler reports whether the applied manifest leaves the count open, and no autoscaler sets it yet.
// An autoscaler is applied after its workload, so the default of 1 replica may last only a moment.
func mayGetAutoscaler(w *graph.Workload) bool {
	_, applied := w.Object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	return applied && writtenReplicas(w) == nil && w.Autoscaler == nil
}

// checkAllowance follows PDB-2 and 3, with every pod healthy.
func (l *linter) checkAllowance(b *graph.Budget, total int, totalInWords string, involved []*graph.Node) {
	name, amount := "minAvailable", b.Spec.MinAvailable
	if amount == nil {
		name, amount = "maxUnavailable", b.Spec.MaxUnavailable
	}
	if amount == nil {
		l.add(cause.BudgetBlocksEviction, b.Node, specPath,
			"with neither minAvailable nor maxUnavailable the budget allows 0 evictions, so every drain hangs",
			"set maxUnavailable: 1", involved...)
		return
	}
	allowed, err := intstr.GetScaledValueFromIntOrPercent(amount, total, true)
	hasBoth := b.Spec.MinAvailable != nil && b.Spec.MaxUnavailable != nil
	if err != nil || hasBoth {
		return // invalid, and reported as such
	}
	if amount == b.Spec.MinAvailable {
		allowed = total - allowed
	}
	setting := name + ": " + amount.String()
	if amount.Type == intstr.String {
		setting += ", rounded up,"
	}
	remedy := "use maxUnavailable: 1"
	if total == 1 {
		remedy = "run 2 replicas or more, with maxUnavailable: 1"
		if slices.ContainsFunc(b.Selected, func(w *graph.Workload) bool { return l.natureOf(w).cannotMultiply() }) {
			remedy = "use maxUnavailable: 1, and accept that a drain interrupts its only pod"
		}
	}
	if allowed <= 0 {
		l.add(cause.BudgetBlocksEviction, b.Node, specPath.Child(name),
			fmt.Sprintf("%s of %s allows 0 evictions, so a drain of their node hangs", setting, totalInWords),
			remedy, involved...)
	} else if allowed >= total {
		l.add(infoIf(total == 1, cause.BudgetAllowsAll), b.Node, specPath.Child(name),
			fmt.Sprintf("%s of %s lets a drain evict all at once, leaving 0", setting, totalInWords),
			remedy, involved...)
	}
}
