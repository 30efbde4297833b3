// Package supply gives a throwaway cluster what the manifests expect to find there and do not hold themselves.
//
// For works it all out from the files, before a cluster starts. Plan.Install then puts it in place.
package supply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Item is one thing that was supplied. Its JSON form is a promise.
type Item struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Detail says what it is, and what called for it.
	Detail string `json:"detail"`
	// Placeholder is set if its content is made up, so that an application may act otherwise than in production.
	Placeholder bool `json:"placeholder,omitempty"`
}

func (i Item) String() string { return i.Kind + " " + i.Name + ": " + i.Detail }

// Request is what a drill is about to run.
type Request struct {
	// Files are installed first. Release, if not nil, is applied over them later.
	Files, Release *manifest.Set
	StandIns       []StandIn
	// IsStore reports whether an object of Files is a workload that runs a database, a cache or a queue.
	IsStore func(kube.Object) bool
	// Nodes is the user's number of nodes, or 0 to have as many as are needed.
	Nodes int
}

// Plan is what a cluster must be given.
type Plan struct {
	// Nodes is how many the cluster needs.
	Nodes int
	// Aliases map production host names to the names of Services in the cluster.
	Aliases map[string]string

	// mu guards items, which the clusters that share a plan add to.
	mu    sync.Mutex
	items []Item

	objects []kube.Object
	// nodeLabels has an entry for each node.
	nodeLabels []map[string]string
	// room is what a node must offer for all the pods to fit, and largest is the most that one pod requests.
	room, largest corev1.ResourceList
	// first holds what is ready before the files are applied: the stand-ins, and what the hooks connect to.
	first []*manifest.Set
}

// Items lists what is supplied. Prepare adds what depends on the machine.
func (p *Plan) Items() []Item {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.items)
}

func (p *Plan) list(item Item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.items, item) {
		p.items = append(p.items, item)
	}
}

// Obstacles is the error of For: all that cannot be supplied, each with the way out.
type Obstacles manifest.Problems

func (o Obstacles) Error() string {
	const most = 50
	var text strings.Builder
	text.WriteString("the manifests need what drill cannot supply, so no cluster was started:")
	for _, problem := range o[:min(len(o), most)] {
		text.WriteString("\n  " + problem.String())
	}
	if len(o) > most {
		fmt.Fprintf(&text, "\n  and %d more", len(o)-most)
	}
	return text.String()
}

// key identifies an object.
type key struct{ kind, namespace, name string }

// source is a document with its defaults filled in.
type source struct {
	*manifest.Document
	object kube.Object
	// later is set for a document of the release that is applied over the files.
	later bool
}

func (s source) key() key {
	return key{s.object.GetObjectKind().GroupVersionKind().Kind, s.Namespace(), s.object.GetName()}
}

// podSource is a document that makes pods.
type podSource struct {
	source
	spec *corev1.PodSpec
	path *field.Path
}

// awaited reports whether the drill cannot begin unless these pods run.
// What keeps a later release's pods from running is for the rollout to find.
func (p podSource) awaited() bool {
	if p.later {
		return false
	}
	switch o := p.object.(type) {
	case *appsv1.Deployment:
		return ptr.Deref(o.Spec.Replicas, 1) > 0
	case *appsv1.StatefulSet:
		return ptr.Deref(o.Spec.Replicas, 1) > 0
	case *appsv1.DaemonSet:
		return !forWindows(p.spec)
	case *batchv1.Job:
		return !ptr.Deref(o.Spec.Suspend, false)
	default:
		return p.Hook != nil
	}
}

// planner is the work in progress on one Request.
type planner struct {
	*Plan
	request   Request
	sources   []source
	pods      []podSource
	held      map[key]source
	supplied  map[key]bool
	obstacles Obstacles
}

// For works out what to supply. If something cannot be, the error is Obstacles.
func For(request Request) (*Plan, error) {
	p := &planner{
		Plan: &Plan{Aliases: map[string]string{}}, request: request, held: map[key]source{}, supplied: map[key]bool{},
	}
	p.read(request.Files, false)
	if err := p.planStandIns(); err != nil {
		return nil, err
	}
	p.read(request.Release, true)
	p.planNames()
	if err := p.planSecrets(); err != nil {
		return nil, err
	}
	p.planStorage()
	p.planNodes()
	p.planHookServices()
	if len(p.obstacles) > 0 {
		slices.SortStableFunc(p.obstacles, func(a, b manifest.Problem) int {
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
		})
		return nil, slices.Compact(p.obstacles)
	}
	return p.Plan, nil
}

func (p *planner) read(set *manifest.Set, later bool) {
	if set == nil {
		return
	}
	for i := range set.Documents {
		s := source{&set.Documents[i], set.Documents[i].Defaulted(), later}
		p.sources = append(p.sources, s)
		if earlier, known := p.held[s.key()]; !known || earlier.later == later {
			p.held[s.key()] = s
		}
		// Neither runs in a drill.
		switch s.object.(type) {
		case *batchv1.CronJob, *corev1.ReplicationController:
			continue
		}
		if spec, path := kube.PodSpec(s.object); spec != nil {
			p.pods = append(p.pods, podSource{s, spec, path})
		}
	}
}

// lacks reports whether an object will not be there when a document needs it.
func (p *planner) lacks(k key, user source) bool {
	holder, held := p.held[k]
	tooLate := holder.later && !user.later
	absent := !held || tooLate
	return absent && !p.supplied[k]
}

func (p *planner) supply(k key, object kube.Object, item Item) {
	object.GetObjectKind().SetGroupVersionKind(kube.KindNamed(k.kind).GroupVersionKind)
	object.SetNamespace(k.namespace)
	object.SetName(k.name)
	item.Kind, item.Namespace, item.Name = k.kind, k.namespace, k.name
	p.supplied[k] = true
	p.objects = append(p.objects, object)
	p.list(item)
}

func (p *planner) refuse(s source, at *field.Path, format string, args ...any) {
	p.obstacles = append(p.obstacles, manifest.Problem{
		File: s.File, Line: s.LineOf(at.String()), Object: s.Name(), Field: at.String(),
		Message: fmt.Sprintf(format, args...),
	})
}

// refuseFor refuses only what would keep the drill from beginning.
func (p *planner) refuseFor(pod podSource, at *field.Path, format string, args ...any) {
	if pod.awaited() {
		p.refuse(pod.source, at, format, args...)
	}
}

// misspelt refuses a missing name that is close to one which the files define and no pod uses. To supply it
// would hide a mistake that stops the pods in production.
func (p *planner) misspelt(k key, pod podSource, at *field.Path) bool {
	var unused []string
	for _, s := range p.sources {
		other := s.key()
		if other.kind != k.kind || other.namespace != k.namespace || other == k {
			continue
		}
		if !slices.ContainsFunc(p.pods, func(pod podSource) bool { return mentions(pod.spec, other.name) }) {
			unused = append(unused, other.name)
		}
	}
	meant := manifest.Closest(k.name, unused)
	if meant != "" {
		p.refuseFor(pod, at, "needs %s %q, and the files define %q, which no pod uses; correct the name, "+
			"or add the %[1]s with --stand-in", k.kind, k.name, meant)
	}
	return meant != ""
}

// Placeholders lists the made-up things, as in "Secret web-secrets".
func Placeholders(items []Item) (names []string) {
	for _, item := range items {
		if item.Placeholder {
			names = append(names, item.Kind+" "+item.Name)
		}
	}
	return names
}
