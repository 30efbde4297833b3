package drill

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/loadpod"
)

// planPastPolicies sees that an evenkeel cluster's NetworkPolicies let the load in. From inside a throwaway
// cluster it comes as the node's, which they always do. Another cluster's policies are left alone.
func (d *Drill) planPastPolicies(ctx context.Context) error {
	comesAsNode := d.cluster.Local && !d.fromPod
	if comesAsNode || !d.cluster.Records {
		return nil
	}
	policies, err := d.client.NetworkingV1().NetworkPolicies(d.target.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return nil // if one keeps the load out, the baseline shows it
	}
	if err != nil {
		return err
	}
	d.opening, err = loadpod.OpeningFor(policies.Items, d.target.Selector, d.target.Template.Labels)
	// Through a port of the host, the load would be an outsider's.
	toService := d.options.URL == nil && d.options.Via != ViaIngress
	if toService && d.opening.Isolated() {
		d.fromPod = true
	}
	return err
}
