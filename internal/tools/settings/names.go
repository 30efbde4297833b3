package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// objectName writes KIND/NAME in lower case, and a workload's kind in full.
func objectName(text string) string {
	if ref, err := workload.ParseRef(text); err == nil && text != "" {
		return ref.String()
	}
	return strings.ToLower(text)
}

// CheckNames refuses the workloads and objects that the settings name and the manifests do not hold.
func (f *File) CheckNames(files *manifest.Set, standIns ...*manifest.Set) error {
	var found problems
	check := func(noun, name, at string, valid []string) {
		if name != "" && !slices.Contains(valid, name) {
			found = append(found, f.problem(at, "in the manifests "+unknown(noun, name, valid)))
		}
	}
	objects, workloads := namesIn(files)
	for i, waiver := range f.Lint.Waivers {
		check("object", objectName(waiver.Object), keyAt(itemAt("lint.waivers", i), "object"), objects)
	}
	_, running := namesIn(append(standIns, files)...)
	for _, name := range f.workloadNames() {
		w, at := f.Workloads[name], keyAt("workloads", name)
		check("workload", string(name), at, workloads)
		if len(standIns) < len(f.StandIns) {
			continue // the rest may be among the stand-ins that were not read
		}
		for i, dependency := range w.Dependencies {
			check("workload", string(dependency), itemAt(keyAt(at, "dependencies"), i), running)
		}
		if w.Jobs != nil {
			check("workload", string(w.Jobs.In), keyAt(at, "jobs.in"), running)
		}
	}
	return found.err()
}

func namesIn(sets ...*manifest.Set) (objects, workloads []string) {
	isWorkload := map[string]bool{}
	for _, set := range sets {
		for _, document := range set.Documents {
			name := objectName(document.Name())
			isWorkload[name] = new(workloadName).parse(name) == nil
		}
	}
	objects = slices.Sorted(maps.Keys(isWorkload))
	return objects, slices.DeleteFunc(slices.Clone(objects), func(name string) bool { return !isWorkload[name] })
}

func (f *File) checkService(standIn supply.StandIn, at string) error {
	objects, _ := namesIn(standIn.Files)
	var services []string
	for _, object := range objects {
		if name, isService := strings.CutPrefix(object, "service/"); isService {
			services = append(services, name)
		}
	}
	if standIn.Service == "" || slices.Contains(services, standIn.Service) {
		return nil
	}
	return problems{f.problem(at, "in its manifests "+unknown("Service", standIn.Service, services))}.err()
}
