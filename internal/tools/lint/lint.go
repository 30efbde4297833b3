// Package lint finds what will lose requests or block a drain, by doing the
// arithmetic across objects. It reads manifests or the Kubernetes API, and may
// import no package of the server.
package lint

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// IgnoreAnnotation waives rules, by comma-separated id, for the object or pod template that has it.
const IgnoreAnnotation = "evenkeel/lint-ignore"

// Severities lists them, gravest first.
var Severities = []cause.Severity{cause.Error, cause.Warning, cause.Info}

// Finding is one fault of one object. File and Line are empty for an object from a cluster.
type Finding struct {
	ID        string         `json:"id"`
	Severity  cause.Severity `json:"severity"`
	File      string         `json:"file,omitempty"`
	Line      int            `json:"line,omitempty"`
	Namespace string         `json:"namespace,omitempty"`
	Object    string         `json:"object"`
	Field     string         `json:"field"`
	Message   string         `json:"message"`
	Remedy    string         `json:"remedy"`
	// Template names a chart's template that File only brings in, as an archive does.
	Template string `json:"template,omitempty"`

	involves []*graph.Node
	// source is the template that Helm's `# Source:` comment names.
	source string
}

// Report is the outcome of a run.
type Report struct {
	Objects   int       `json:"objects"`
	Findings  []Finding `json:"findings"`
	Waived    int       `json:"waived"`
	Workloads []Timing  `json:"workloads,omitempty"`
	// Paths leaves out kube-proxy, unless there is something to note.
	Paths []Behind `json:"paths,omitempty"`
	// Waivers gives the reason for each object's findings that Options.Waivers covered.
	Waivers []Waiver `json:"waivers,omitempty"`
	// Known counts the findings that were left out, since the baseline has them.
	Known int `json:"known,omitempty"`
	// Notes are about the run, and no object.
	Notes []string `json:"notes,omitempty"`

	explains bool
}

// Reaches reports whether any finding is at least as grave as threshold.
func (r *Report) Reaches(threshold cause.Severity) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return slices.Index(Severities, f.Severity) <= slices.Index(Severities, threshold)
	})
}

// Image is what is known of an image that is at hand.
type Image struct {
	Entrypoint, Cmd []string
	// HasProgram reports whether a container could find the program. An error means unknown.
	HasProgram func(program string, env []string, workingDir string) (bool, error)
}

// Options adjust a run.
type Options struct {
	Ignore  []string // ids of rules
	Explain bool     // fill in Report.Workloads
	// Behind and Assume choose the traffic paths. They must come from trafficpath's ParseNames and ParseOverrides.
	Behind []string
	Assume trafficpath.Overrides
	// PathsFor replaces Behind and Assume for each workload, which it gets as Kind/name. It may be nil.
	PathsFor func(object string) (behind []string, assume trafficpath.Overrides)
	// Severities replace those of the rules, by id.
	Severities map[string]cause.Severity
	Waivers    []Waiver
	// Unread are the faults of documents that are missing from the files.
	Unread manifest.Problems
	// FindImage looks in the local store. It may be nil.
	FindImage func(name string) (Image, bool)
}

// Kinds are the kinds of object that the rules look at.
var Kinds = []string{
	"Pod", "Service", "ReplicationController", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob",
	"PodDisruptionBudget", "HorizontalPodAutoscaler", "Ingress",
}

// OptionalKinds have a namespace. The rules can do without them.
var OptionalKinds = []string{"PersistentVolumeClaim"}

// ClusterKinds have no namespace, and help to tell the traffic path. The rules can do without them.
var ClusterKinds = []string{"Namespace", "IngressClass"}

// Files checks what was read from a user's files.
func Files(set *manifest.Set, options Options) *Report { return check(graph.FromFiles(set), options) }

// Objects checks objects as a cluster stores them. It does not change them.
func Objects(objects []kube.Object, options Options) *Report {
	return check(graph.FromObjects(objects), options)
}

// Errors words the errors that a stored object takes part in, as warnings for
// whoever wrote it. neighbours lists the namespace's other objects, and is
// called only for kinds that have errors in common with others.
func Errors(object kube.Object, neighbours func() []kube.Object) []string {
	objects := []kube.Object{object}
	switch object.(type) {
	case *corev1.Service, *policyv1.PodDisruptionBudget,
		*autoscalingv2.HorizontalPodAutoscaler, *appsv1.Deployment, *appsv1.StatefulSet:
		for _, other := range neighbours() {
			same := other.GetName() == object.GetName() && reflect.TypeOf(other) == reflect.TypeOf(object)
			if !same && mayInvolve(object, other) {
				objects = append(objects, other)
			}
		}
	}
	l := linter{Graph: graph.FromObjects(objects), midApply: true}
	own := l.Nodes[0]
	l.checkInvolving(own)
	var warnings []string
	for _, f := range l.report.Findings {
		if f.Severity == cause.Error && slices.Contains(f.involves, own) {
			warnings = append(warnings,
				fmt.Sprintf("%s: %s %s: %s. %s.", f.ID, f.Object, f.Field, f.Message, sentence(f.Remedy)))
		}
	}
	return warnings
}

// mayInvolve skips the Services and budgets that cannot share an error with an object.
// Otherwise each write would match every selector against every workload.
func mayInvolve(object, other kube.Object) bool {
	template, _ := kube.PodTemplate(object)
	switch other := other.(type) {
	case *corev1.Service:
		return template != nil && graph.Selects(other, template.Labels)
	case *policyv1.PodDisruptionBudget:
		if template == nil {
			_, isService := object.(*corev1.Service)
			return !isService
		}
		return graph.Selects(other, template.Labels)
	}
	return true
}

type linter struct {
	*graph.Graph
	options     Options
	report      Report
	usedWaivers []Waiver
	// midApply is set while objects are being written one by one, so that more may follow.
	midApply bool
}

func check(g *graph.Graph, options Options) *Report {
	l := linter{Graph: g, options: options, report: Report{Objects: len(g.Nodes), Findings: []Finding{}}}
	l.checkInvolving(nil)
	for _, s := range g.Nodes {
		if s.Doc != nil {
			l.checkAccepted(s)
			l.checkKind(s)
		}
		l.checkAccessRules(s)
		l.checkWaivers(s)
	}
	for i, f := range l.report.Findings {
		l.report.Findings[i].Severity = cmp.Or(options.Severities[f.ID], f.Severity)
	}
	l.noteUnusedWaivers()
	if options.Explain {
		l.report.explains = true
		for _, w := range l.Workloads {
			l.report.Workloads = append(l.report.Workloads, timingOf(w))
		}
	}
	slices.SortStableFunc(l.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Object, b.Object))
	})
	return &l.report
}

// checkInvolving runs the rules. Given a node, it skips the other workloads' own rules.
func (l *linter) checkInvolving(only *graph.Node) {
	for _, w := range l.Workloads {
		if only == nil || w.Node == only {
			for _, c := range containersOf(w) {
				l.checkProbes(c)
				l.checkListenAddress(c)
				l.checkHandlers(c)
				l.checkShutdown(c)
			}
			l.checkPaths(w)
			l.checkRollout(w)
			l.checkClaims(w)
			l.checkUnevenHooks(w)
			l.checkJobEnds(w)
		}
		l.checkBudgetsOf(w)
	}
	for _, s := range l.Services {
		l.checkService(s)
	}
	for _, n := range l.Nodes {
		if ingress, is := n.Object.(*networkingv1.Ingress); is {
			l.checkIngress(n, ingress)
		}
	}
	for _, route := range l.GatewayRoutes {
		l.checkRoute(route)
	}
	for _, b := range l.Budgets {
		l.checkBudget(b)
	}
}

// checkAccepted reports what the API server would refuse, unless a rule has said more about the same field.
func (l *linter) checkAccepted(s *graph.Node) {
	for _, problem := range s.Doc.Validate() {
		if !slices.ContainsFunc(l.report.Findings, func(f Finding) bool {
			return f.Severity == cause.Error && f.ID != cause.InvalidObject.Lint &&
				f.involves[0] == s && f.Field == problem.Field
		}) {
			l.add(cause.InvalidObject, s, field.NewPath(problem.Field),
				"the API server refuses the object: "+problem.Message, generalRemedy)
		}
	}
}

// add records a finding about s, unless it is waived there or on one of the others involved.
func (l *linter) add(rule cause.Cause, s *graph.Node, at *field.Path, message, remedy string, others ...*graph.Node) {
	involved := append([]*graph.Node{s}, others...)
	if l.waive(rule.Lint, involved) || slices.Contains(l.options.Ignore, rule.Lint) ||
		slices.ContainsFunc(involved, func(s *graph.Node) bool { return waives(s, rule.Lint) }) {
		l.report.Waived++
		return
	}
	if remedy == generalRemedy {
		remedy = strings.ToLower(rule.Remedy[:1]) + strings.TrimSuffix(rule.Remedy[1:], ".")
	}
	f := Finding{
		ID: rule.Lint, Severity: rule.Severity, Namespace: s.Object.GetNamespace(), Object: s.Name(),
		Field: at.String(), Message: message, Remedy: remedy, involves: involved,
	}
	if s.Doc != nil {
		f.File, f.Line, f.Template = s.Doc.File, s.Doc.LineOf(f.Field), s.Doc.HiddenTemplate()
		f.source = s.Doc.Template
	}
	l.report.Findings = append(l.report.Findings, f)
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func pods(n int) string { return text.Count(n, "pod") }
