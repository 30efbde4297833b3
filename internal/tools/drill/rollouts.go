package drill

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// asRun puts a Deployment in the place of each Argo Rollout, whose controller a throwaway cluster lacks.
func (r FileDrill) asRun() (_ FileDrill, err error) {
	sets := []**manifest.Set{&r.Files, &r.Options.Release}
	if r.Upgrade != nil {
		r.Upgrade = new(*r.Upgrade)
		sets = append(sets, &r.Upgrade.To, &r.Upgrade.From.Installed, &r.Upgrade.From.Rollback)
	}
	for _, set := range sets {
		if *set == nil {
			continue
		}
		if *set, err = (*set).WithoutRollouts(); err != nil {
			return r, err
		}
	}
	return r, nil
}

// noteRollout says what a Deployment cannot show of the Rollout that it stands for.
func (d *Drill) noteRollout() {
	if d.target.Kind == workload.Rollout {
		d.note("%s was drilled as a Deployment with its pod template, replicas and surge. That leaves out what Argo "+
			"Rollouts adds: steps and pauses, analysis, traffic routing, the switch between Services, "+
			"and the delay before old pods are scaled down.", d.target.Ref)
	}
}

// rolloutProblems says why Rollouts could not be drilled, which may be why no target was found.
func rolloutProblems(files *manifest.Set) (err error) {
	for _, document := range files.Documents {
		if document.Rollout != nil {
			err = errors.Join(err, errors.New(document.Rollout.Problem))
		}
	}
	return err
}

// addUnknownKinds accounts for whatever else keeps pods running.
func (s *schedule) addUnknownKinds(files *manifest.Set, options Options) {
	for _, document := range files.Documents {
		ref := workload.RefOf(document.Object)
		ref.Namespace = document.Namespace()
		elsewhere := options.Namespace != "" && options.Namespace != ref.Namespace
		switch {
		case elsewhere, document.Hook != nil:
		case document.Rollout != nil:
			// It may well be the workload that matters most, so it is not passed over.
			options.Target = ref
			s.tasks = append(s.tasks, task{options: options, problem: errors.New(document.Rollout.Problem)})
		case isUnknownWorkload(document):
			s.skip(ref, "drill does not know this kind of workload")
		}
	}
}

func isUnknownWorkload(document manifest.Document) bool {
	custom, isCustom := document.Object.(*unstructured.Unstructured)
	if !isCustom {
		kind := document.Object.GetObjectKind().GroupVersionKind().Kind
		return slices.Contains([]string{"Pod", "ReplicaSet", "ReplicationController"}, kind)
	}
	_, runsPods, _ := unstructured.NestedSlice(custom.Object, "spec", "template", "spec", "containers")
	return runsPods
}
