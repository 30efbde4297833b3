package lint

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (l *linter) checkBudgetsOf(w *workload) {
	replicas, hasScale := w.replicas()
	if hasScale && len(w.budgets) == 0 && (replicas > 1 || w.autoscaler != nil && w.autoscaler.spec.MaxReplicas > 1) {
		l.add(noBudget, w.subject, specPath.Child("replicas"),
			fmt.Sprintf("a drain may evict all of its %s%s at once", pods(replicas), w.atMinimum()),
			"add a PodDisruptionBudget with maxUnavailable: 1 and this workload's selector")
	}
	for _, b := range w.budgets {
		if first := w.budgets[0]; b.name() != first.name() { // PDB-9
			apart := l.alternatives && b.closeness(w.subject) != first.closeness(w.subject)
			l.add(budgetsOverlap.errorOnlyIf(!apart), b.subject, specPath.Child("selector"),
				fmt.Sprintf("%s also matches the pods of %s, and a pod with 2 budgets cannot be evicted at all, "+
					"so every drain hangs", first.name(), w.name()),
				"delete one budget, or narrow its selector", first.subject, w.subject)
		}
	}
}

func (l *linter) checkBudget(b *budget) {
	at := specPath.Child("selector")
	if b.spec.Selector == nil {
		l.add(budgetSelectsNothing, b.subject, at,
			"with no selector the budget protects 0 pods", "add the workload's selector")
		return
	}
	if len(b.selected) == 0 {
		if !usesGeneratedLabel(b.spec.Selector.MatchLabels) {
			l.add(budgetSelectsNothing, b.subject,
				at, fmt.Sprintf("%s matches 0 pods here, so the budget protects none unless they are defined elsewhere",
					metav1.FormatLabelSelector(b.spec.Selector)),
				l.selectorRemedy(b.subject, b.spec.Selector.MatchLabels))
		}
		return
	}
	countsPods := b.spec.MinAvailable != nil && b.spec.MinAvailable.Type == intstr.Int // PDB-1
	total, qualifier := 0, ""
	var involved []*subject
	for _, w := range b.selected {
		replicas, hasScale := w.replicas()
		switch {
		case w.isJob():
			consequence := "they count as healthy replicas, so while they run a drain may evict that many more of " +
				"the pods that serve, or be held up by them"
			if !countsPods {
				consequence = "a Job has no scale, so while one of them exists the budget allows 0 evictions"
			}
			l.add(budgetSelectsJob, b.subject, at, fmt.Sprintf("the selector matches the pods of %s; %s",
				w.name(), consequence), "select a label that only the serving pods have")
			continue
		case w.kind() == "Pod" && metav1.GetControllerOfNoCopy(w.object) == nil:
			replicas = 1
			if !countsPods { // PDB-4
				replicas = 0
			}
		case !hasScale ||
			l.alternatives && slices.ContainsFunc(involved, func(s *subject) bool { return s.name() == w.name() }):
			return // the number of pods is not known
		}
		total += replicas
		involved = append(involved, w.subject)
		if w.autoscaler != nil {
			involved, qualifier = append(involved, w.autoscaler.subject), w.atMinimum()
		}
	}
	if total > 0 {
		l.checkAllowance(b, total, pods(total)+qualifier, involved)
	}
}

// checkAllowance follows PDB-2 and 3, with every pod healthy.
func (l *linter) checkAllowance(b *budget, total int, totalInWords string, involved []*subject) {
	name, amount := "minAvailable", b.spec.MinAvailable
	if amount == nil {
		name, amount = "maxUnavailable", b.spec.MaxUnavailable
	}
	if amount == nil {
		l.add(budgetBlocks, b.subject, specPath,
			"with neither minAvailable nor maxUnavailable the budget allows 0 evictions, so every drain hangs",
			"set maxUnavailable: 1", involved...)
		return
	}
	allowed, err := intstr.GetScaledValueFromIntOrPercent(amount, total, true)
	if err != nil || b.spec.MinAvailable != nil && b.spec.MaxUnavailable != nil {
		return // invalid, and reported as such
	}
	if amount == b.spec.MinAvailable {
		allowed = total - allowed
	}
	setting := name + ": " + amount.String()
	if amount.Type == intstr.String {
		setting += ", rounded up,"
	}
	remedy := "use maxUnavailable: 1"
	if total == 1 {
		remedy = "run 2 replicas or more, with maxUnavailable: 1"
	}
	if allowed <= 0 {
		l.add(budgetBlocks, b.subject, specPath.Child(name),
			fmt.Sprintf("%s of %s allows 0 evictions, so a drain of their node hangs", setting, totalInWords),
			remedy, involved...)
	} else if allowed >= total {
		l.add(budgetAllowsAll, b.subject, specPath.Child(name),
			fmt.Sprintf("%s of %s lets a drain evict all at once, leaving 0", setting, totalInWords),
			remedy, involved...)
	}
}
