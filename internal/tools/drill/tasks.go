package drill

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// task is the drill of one workload's own scenarios, or of one dependency's rollout under that workload's load.
type task struct {
	options Options
	notes   []string
	// problem says why it cannot be run.
	problem error
}

// subject is the workload whose pods the task disrupts, and which a fix would change.
func (t task) subject() workload.Ref {
	if t.options.rollsDependency() {
		return t.options.Dependency
	}
	return t.options.Target
}

func (o Options) rollsDependency() bool {
	return slices.Equal(o.Scenarios, []*scenario.Scenario{scenario.DependencyRollout})
}

func needsDependency(s *scenario.Scenario) bool { return slices.Contains(s.Flags, "dependency") }

// schedule is all that a drill of files will do. The first task is that of the workload which the report leads with.
type schedule struct {
	tasks   []task
	skipped []report.Workload
}

func (s *schedule) skip(ref workload.Ref, reason string) {
	s.skipped = append(s.skipped, report.Workload{
		Target: ref.String(), Namespace: ref.Namespace, Verdict: report.Skipped, Reason: reason,
	})
}

// schedule settles what is done with each workload, so that a wrong flag is refused before anything starts.
func (r FileDrill) schedule() (s schedule, _ error) {
	if err := r.Files.Validate(); err != nil {
		return s, err
	}
	all := inventoryOf(r.Files, r.Options.Namespace)
	if r.Options.Target.Name != "" {
		target, _, err := all.choose(r.Options)
		if err != nil {
			return s, err
		}
		options, err := r.optionsFor(target, r.Options)
		if err == nil {
			s.tasks, err = r.tasksOf(all, target, options)
		}
		return s, err
	}
	leaders, described, err := all.leaders(r.Options)
	if err != nil {
		return s, err
	}
	onlyStores := !slices.ContainsFunc(all.workloads, func(w *workload.Workload) bool { return all.storeOf(w) == "" })
	for _, w := range all.leadersFirst(leaders) {
		common, notes := r.Options, []string(nil)
		if !slices.Contains(described, w) {
			common, notes = r.Options.forOthers(all, w, described)
		}
		options, err := r.optionsFor(w, common)
		if err != nil {
			return s, err
		}
		leads := len(leaders) == 1 && w == leaders[0]
		if why := all.whySkipped(w, options, leads, onlyStores); why != "" {
			s.skip(w.Ref, why)
			continue
		}
		if !leads {
			notes = append(notes, options.leaveOutUnfit(w)...)
		}
		if len(options.Scenarios) == 0 {
			s.skip(w.Ref, strings.Join(notes, " "))
			continue
		}
		options.amongOthers = true
		options.guessedLoad = !leads && !options.describesLoad()
		tasks, err := r.tasksOf(all, w, options)
		if err != nil && slices.Contains(described, w) {
			return s, err
		}
		if err != nil {
			options.Target = w.Ref
			tasks = []task{{options: options, problem: err}}
		}
		tasks[0].notes = append(tasks[0].notes, notes...)
		s.tasks = append(s.tasks, tasks...)
	}
	s.addUnknownKinds(r.Files, r.Options)
	s.tolerateOutages()
	return s, r.checkRelease(s)
}

func (r FileDrill) optionsFor(w *workload.Workload, common Options) (Options, error) {
	if r.OptionsFor == nil {
		return common, nil
	}
	return r.OptionsFor(w.Ref, common)
}

// leadersFirst lists each workload once.
func (all inventory) leadersFirst(leaders []*workload.Workload) (ordered []*workload.Workload) {
	for _, w := range slices.Concat(leaders, all.workloads) {
		if !slices.ContainsFunc(ordered, func(other *workload.Workload) bool { return other.Ref == w.Ref }) {
			ordered = append(ordered, w)
		}
	}
	return ordered
}

func (all inventory) whySkipped(w *workload.Workload, options Options, leads, onlyStores bool) string {
	asked := options.NoLoad || options.hasOwnWork() || onlyStores || all.takesLoad(w, options)
	store := all.storeOf(w)
	switch {
	case options.Skip != "":
		return options.Skip
	case store != "" && !asked:
		return "it is a store (" + store + "); --target drills it"
	case len(options.Scenarios) == 0:
		return "the scenarios are about the caller of --dependency"
	case all.hasNoReplicas(w) && !leads && !options.hasOwnWork():
		return "it has no replicas"
	default:
		return ""
	}
}

// leaveOutUnfit drops the scenarios that a workload's kind or strategy rules out, and says so.
func (o *Options) leaveOutUnfit(w *workload.Workload) (notes []string) {
	replacePods := []*scenario.Scenario{scenario.Rollout, scenario.Evict, scenario.BadRelease}
	o.Scenarios = pick.If(o.Scenarios, func(s *scenario.Scenario) bool {
		why := ""
		if slices.Contains(replacePods, s) {
			why = s.Unsupported(&scenario.Setup{Target: w})
		}
		if why != "" {
			notes = append(notes, leftOut(s.Name, why))
		}
		return why == ""
	})
	return notes
}

// tasksOf gives each rollout of a dependency a task of its own, since it is judged by the dependency's pods.
func (r FileDrill) tasksOf(all inventory, w *workload.Workload, options Options) ([]task, error) {
	if options.Target.Name == "" {
		options.Target = w.Ref
	}
	if options.guessedLoad && all.speaksNoHTTP(w) {
		options.NoLoad = true
	}
	var own task
	if options.Release != nil && r.Options.Target.Name == "" && documentOf(options.Release, w.Ref) == nil {
		options.Release = nil
		own.notes = []string{"The files given with --to hold no " + w.String() + ", so its rollout was a restart."}
	}
	if problem := all.checkTestable(w, options); problem != nil {
		options.Target = w.Ref
		return []task{{options: options, problem: problem}}, nil
	}
	if _, err := options.chooseAmong(r.Files); err != nil {
		return nil, err
	}
	rolls, err := all.dependencyRollouts(w, options)
	if err != nil {
		return nil, err
	}
	own.options = options
	own.options.Scenarios = pick.If(options.Scenarios, func(s *scenario.Scenario) bool {
		return s != scenario.DependencyRollout
	})
	if len(rolls) > 0 {
		own.options.Flags = pick.If(options.Flags, func(flag string) bool { return flag != "dependency" })
	}
	if len(own.options.Scenarios) > 0 {
		return append([]task{own}, rolls...), nil
	}
	if len(rolls) == 0 {
		return nil, errors.New(scenario.DependencyRollout.Name + " needs --dependency KIND/NAME, the workload to roll")
	}
	return rolls, nil
}

func (all inventory) dependencyRollouts(caller *workload.Workload, options Options) (tasks []task, _ error) {
	asked := slices.Contains(options.Scenarios, scenario.DependencyRollout)
	var refs []workload.Ref
	if asked || slices.Contains(options.Scenarios, scenario.Rollout) {
		refs = slices.Clone(options.Dependencies)
	}
	listed := len(refs)
	if asked && options.Dependency.Name != "" {
		refs = append(refs, options.Dependency)
	}
	for i, ref := range refs {
		dependency, err := all.find("the dependency", ref)
		if err != nil {
			return nil, err
		}
		if dependency == caller {
			return nil, fmt.Errorf("%s cannot be its own dependency", caller.Ref)
		}
		if slices.ContainsFunc(tasks, func(t task) bool { return t.subject() == dependency.Ref }) {
			continue
		}
		roll := options
		roll.Scenarios, roll.Dependency = []*scenario.Scenario{scenario.DependencyRollout}, dependency.Ref
		roll.All = options.All && i >= listed
		roll.Jobs = nil
		roll.Release, roll.Flags, roll.Behind, roll.Assume = nil, nil, nil, nil
		// The caller is left alone, so the path that leads to it does not matter.
		roll.OwnProxy = "calls to a dependency go through its Service"
		roll.Plan.Path = cmp.Or(roll.Plan.Path, all.entryPath(caller, options))
		roll.onlyIfReplicated = roll.All
		tasks = append(tasks, task{options: roll})
	}
	return tasks, nil
}

// entryPath is what the workload's own scenarios ask for by default.
func (all inventory) entryPath(w *workload.Workload, options Options) string {
	way, err := all.wayTo(w, options)
	if err != nil || len(way.paths) == 0 || !needsModel(way.paths[0], options) {
		return ""
	}
	return planBehind(way.paths[0], way.endpoint, options.Plan).Path
}

// tolerateOutages lets the others go on without a workload that cannot start. Its own verdict says so.
func (s *schedule) tolerateOutages() {
	var judged []workload.Ref
	for _, t := range s.tasks {
		judged = append(judged, t.options.Target)
	}
	for i := range s.tasks {
		options := &s.tasks[i].options
		options.dispensable = pick.If(judged, func(ref workload.Ref) bool {
			isDependency := ref.Name == options.Dependency.Name && ref.Kind == options.Dependency.Kind
			return ref != options.Target && !isDependency
		})
	}
}

func (r FileDrill) checkRelease(s schedule) error {
	isReleased := func(t task) bool { return t.options.Release != nil }
	if r.Options.Release == nil || len(s.tasks) == 0 || slices.ContainsFunc(s.tasks, isReleased) {
		return nil
	}
	return fmt.Errorf("the files given with --to hold no %s", s.tasks[0].options.Target)
}
