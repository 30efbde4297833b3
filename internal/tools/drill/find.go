package drill

import (
	"context"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// FindTarget names the workload that Prepare will choose in a cluster.
func FindTarget(ctx context.Context, cluster Cluster, options Options) (workload.Ref, error) {
	client, err := cluster.client()
	if err != nil {
		return workload.Ref{}, err
	}
	all, err := readInventory(ctx, client, options)
	if err != nil {
		return workload.Ref{}, err
	}
	target, _, err := all.choose(options)
	if err != nil {
		return workload.Ref{}, err
	}
	return target.Ref, nil
}
