package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// Needs are what a drill asks of a throwaway cluster.
type Needs struct {
	// MinLag is the least time for which routes outlive their endpoints.
	MinLag time.Duration
	Nodes  int
	// HostAliases map production host names to the Services that stand in for them.
	HostAliases map[string]string
	// Keepable asks for a cluster that outlives the program unless it is discarded.
	Keepable bool
}

// planSupplies works out what the files expect a cluster to have, and refuses what would stop the drill later.
func (r FileDrill) planSupplies() (*supply.Plan, error) {
	all := inventoryOf(r.Files, "")
	isStore := func(object kube.Object) bool {
		return slices.ContainsFunc(all.workloads, func(w *workload.Workload) bool {
			return w.Ref.Names(object) && all.storeOf(w) != ""
		})
	}
	plan, err := supply.For(supply.Request{
		Files: r.Files, Release: r.Options.Release, StandIns: r.StandIns, Nodes: r.Nodes, IsStore: isStore,
	})
	return plan, errors.Join(err, r.checkJobs())
}

func (r FileDrill) checkJobs() error {
	plan := r.Options.Jobs
	if plan == nil {
		return nil
	}
	err := errors.Join(plan.Validate(), plan.CheckPlace(r.Options.Target))
	if err != nil || plan.In.Name == "" {
		return err
	}
	var all inventory
	for _, set := range r.everySet() {
		all.workloads = append(all.workloads, inventoryOf(set, "").workloads...)
	}
	_, err = all.find("jobs.in", plan.In)
	return err
}

// everySet lists the files that are installed, the stand-ins' among them.
func (r FileDrill) everySet() []*manifest.Set {
	sets := []*manifest.Set{r.Files}
	for _, standIn := range r.StandIns {
		sets = append(sets, standIn.Files)
	}
	return sets
}

func (r FileDrill) secrets() text.Masker { return r.Options.secretHider(r.everySet()...) }

// install puts in place what was planned, waits for the stand-ins, and applies the files.
func (r FileDrill) install(
	ctx context.Context, cluster Cluster, plan *supply.Plan, files *manifest.Set, warn func(string),
) error {
	client, err := cluster.client()
	if err != nil {
		return err
	}
	if err := plan.Prepare(ctx, client); err != nil {
		return err
	}
	for _, item := range plan.Items() {
		r.Options.Progress.Step("supplying " + item.String())
	}
	objects, err := plan.Objects()
	if err != nil {
		return err
	}
	d := &Drill{
		cluster: cluster, options: r.Options, client: client, secrets: r.secrets(), target: &workload.Workload{},
	}
	send := func(set *manifest.Set) error {
		applying, cancel := context.WithTimeoutCause(ctx, r.Options.Wait, errors.New("--wait ran out"))
		defer cancel()
		if err := d.apply(applying, set, apply.Options{Warn: warn, Waiting: r.Options.Progress.Step}); err != nil {
			return errors.Join(err, context.Cause(applying))
		}
		return nil
	}
	for _, set := range append([]*manifest.Set{objects}, plan.First()...) {
		if err := send(set); err != nil {
			return err
		}
	}
	if len(plan.First()) > 0 {
		if err := d.awaitDependencies(ctx, nil); err != nil {
			return fmt.Errorf("a stand-in is not ready: %w", err)
		}
	}
	return send(files)
}

// withLocalVolumes makes the files' own storage classes give directories of this machine.
func withLocalVolumes(files *manifest.Set) (*manifest.Set, error) {
	local := *files
	local.Documents = slices.Clone(files.Documents)
	for i := range local.Documents {
		class, is := local.Documents[i].Object.(*storagev1.StorageClass)
		if is && supply.NeedsLocalProvisioner(class) {
			patch := "{provisioner: " + supply.LocalProvisioner + ", allowedTopologies: null}"
			if err := fix.Patch(&local.Documents[i], patch); err != nil {
				return nil, err
			}
		}
	}
	return &local, nil
}

// explainHook quotes a hook's pods.
func explainHook(client kubernetes.Interface, mask func(string) string) apply.Explainer {
	return func(ctx context.Context, kind, namespace, name string) string {
		return workload.ExplainRun(ctx, client, kind, namespace, name, mask)
	}
}

// disclose adds to a drill's outcome what was supplied, and that it may hang on what was made up.
func disclose(plan *supply.Plan, result *report.Report, err error) error {
	made := strings.Join(supply.Placeholders(plan.Items()), ", ")
	if result != nil {
		result.AddSupplied(plan.Items())
	}
	if made == "" {
		return err
	}
	advice := "drill made up " + made + ", which may be why; give the real thing with --stand-in"
	if result == nil {
		return fmt.Errorf("%w; %s", err, advice)
	}
	for i := range result.Scenarios {
		s := &result.Scenarios[i]
		if s.Verdict == report.Unsupported {
			continue
		}
		s.Caveats = append(s.Caveats, report.WithPlaceholders)
		if s.Verdict == report.Inconclusive {
			s.Reason += "; " + advice
		}
	}
	result.Conclude()
	return err
}

// leave keeps the cluster of a drill that did not pass, if the user asked for that, and says how to reach it.
func (r FileDrill) leave(ctx context.Context, cluster Cluster, result *report.Report) (kept bool) {
	passed := result != nil && result.Passed
	if !r.Keep || passed || ctx.Err() != nil {
		return false
	}
	notice := fmt.Sprintf("The cluster of %s is still up. %s", r.Options.Target, cluster.Directions)
	r.Options.Progress.Step(notice)
	if result != nil {
		result.Notes = append(result.Notes, notice)
	}
	return true
}

func (d *Drill) openShell(ctx context.Context) (jobs.Shell, error) {
	return jobs.Open(ctx, d.options.Jobs, jobs.Place{
		Config: d.cluster.Config, Client: d.client, Worker: d.target, Wait: d.options.Wait, Mask: d.secrets.Mask,
	})
}

// describeJobs says what counting jobs does to a cluster, for the user to agree to.
func (d *Drill) describeJobs() []string {
	plan := d.options.Jobs
	if plan == nil {
		return nil
	}
	place := "a temporary pod like the worker's"
	if plan.In.Name != "" {
		place = "a pod of " + plan.In.String()
	}
	return []string{fmt.Sprintf("  jobs: a backlog for the workers to do, from %q in %s", plan.Enqueue, place)}
}
