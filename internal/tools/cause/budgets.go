package cause

var budgets = &Topic{Name: "PodDisruptionBudgets", Page: "reference/controllers.md#disruption-budgets"}

var (
	NoBudget = budgets.add(Cause{
		Lint: "no-budget", Severity: Warning, Title: "No PodDisruptionBudget covers a replicated workload",
		Explanation: "A drain may evict all replicas at once. The rollout strategy does not apply to evictions.",
		Remedy:      "Add a PodDisruptionBudget with maxUnavailable: 1 and this workload's selector.",
	})
	BudgetBlocksEviction = budgets.add(Cause{
		Lint: "budget-blocks-eviction", Severity: Error, Drill: "eviction-blocked", Why: "budget-too-strict",
		Title: "A budget never allows an eviction",
		Explanation: `The PodDisruptionBudget needs every pod even when all are ready, so a drain of their node
			hangs. Lint also counts an autoscaler's minimum.`,
		Remedy: `Let the PodDisruptionBudget spare a pod: maxUnavailable 1, at least two replicas, and only one
			budget for each pod.`,
	})
	BudgetAllowsAll = budgets.add(Cause{
		Lint: "budget-allows-all", Severity: Warning, Title: "A budget allows every pod to be evicted at once",
		Explanation: "The PodDisruptionBudget needs no pod to stay, so it protects nothing.",
		Remedy:      "Use maxUnavailable: 1, with at least two replicas.",
	})
	BudgetSelectsNothing = budgets.add(Cause{
		Lint: "budget-selects-nothing", Severity: Warning, Why: "selects-nothing",
		Title:       "A budget's selector matches no pods",
		Explanation: "The PodDisruptionBudget protects no pod. Lint sees only the pods in its input.",
		Remedy:      "Add the workload's selector.",
	})
	BudgetSelectsJob = budgets.add(Cause{
		Lint: "budget-selects-job", Severity: Warning, Title: "A budget also matches the pods of a Job",
		Explanation: `With a whole number in minAvailable, the Job's pods count as healthy replicas. With any other
			setting, no eviction is allowed while one of them exists.`,
		Remedy: "Select a label that only the serving pods have.",
	})
	BudgetsOverlap = budgets.add(Cause{
		Lint: "budgets-overlap", Severity: Error, Why: "budgets-overlap", Title: "Two budgets match one pod",
		Explanation: `The API refuses to evict a pod that has more than one PodDisruptionBudget, so every drain
			hangs.`,
		Remedy: "Delete one budget, or narrow its selector.",
	})
	BudgetSpent = budgets.add(Cause{
		Why: "budget-spent", Title: "A budget allows no eviction for now",
		Explanation: "Too few of its pods are healthy for the PodDisruptionBudget to spare another.",
		Remedy:      "Fix the pods that are not ready, or wait for their replacements.",
	})
	BudgetCannotCount = budgets.add(Cause{
		Why: "budget-cannot-count", Title: "A budget cannot count its pods",
		Explanation: `A percentage or maxUnavailable needs the scale of each pod's owner. Without that, no eviction
			is allowed.`,
		Remedy: "Select only pods of workloads that have a scale, or set minAvailable to a whole number.",
	})
)
