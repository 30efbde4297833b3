package drill

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// learnStatus lets a request that nobody chose stand, if the workload answers it with one redirect or refusal,
// such as 404. Any other status is still a loss.
func (d *Drill) learnStatus(ctx context.Context, pod *corev1.Pod) {
	if !d.options.guessedLoad || len(d.plan.Expect) > 0 || d.endpoint == nil || d.caller != nil {
		return
	}
	statuses := d.askPod(ctx, pod).Statuses
	for status := range statuses {
		if len(statuses) == 1 && status >= http.StatusMultipleChoices && status < http.StatusInternalServerError {
			d.plan.Expect = load.Statuses{{From: http.StatusOK, To: 299}, {From: status, To: status}}
			d.note("No request was given for %s, and it answers the default one with %d. That was taken as its good "+
				"answer, so its connections were tested and its real handlers were not.", d.target.Ref, status)
		}
	}
}
