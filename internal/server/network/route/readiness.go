package route

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// OverrideReadiness routes by ready in place of the pod's status, which could not be written.
// nil returns to the status.
func (t *Table) OverrideReadiness(uid types.UID, ready *bool) {
	t.change(uid, func(p *pod) { p.unwrittenReady = ready })
}

// isReady needs the table's lock, and the pod's object.
func (p *pod) isReady() bool { return ptr.Deref(p.unwrittenReady, kube.IsReady(p.object)) }
