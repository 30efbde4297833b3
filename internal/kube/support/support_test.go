package support

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testmanifest"
)

var update = flag.Bool("update", false, "write docs/reference/supported.md from the table")

func TestEveryGapNamesARealField(t *testing.T) {
	for _, g := range gaps {
		if _, ok := kube.JSONFields(g.in)[g.field]; !ok {
			t.Errorf("%s has no field %s", g.in.Name(), g.field)
		}
	}
	for name := range storedOnly {
		if kube.KindNamed(name) == nil {
			t.Errorf("%s is not a built-in kind", name)
		}
	}
}

func TestWarnings(t *testing.T) {
	for name, tt := range map[string]struct {
		manifest string
		want     []string
	}{
		"an ordinary pod": {testmanifest.PodWith(`resources: {limits: {cpu: 1, memory: 1Gi}}`), nil},
		"a stored kind": {
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}}",
			[]string{"evenkeel stores this ResourceQuota and does not act on it: nothing is counted or refused"},
		},
		"a dropped field": {
			testmanifest.PodWith(`lifecycle: {stopSignal: SIGQUIT}`),
			[]string{"spec.containers[0].lifecycle.stopSignal: " + gateOff},
		},
		"one value of a field": {
			testmanifest.PodWith(`resources: {limits: {cpu: 1, ephemeral-storage: 1Gi}}`),
			[]string{"spec.containers[0].resources.limits: other than cpu and memory are not enforced"},
		},
		"an inlined field of a template": {
			"{apiVersion: batch/v1, kind: CronJob, metadata: {name: j}, spec: {jobTemplate: {spec: {template: {spec: " +
				"{volumes: [{name: v, nfs: {server: s, path: /}}]}}}}}}",
			[]string{"spec.jobTemplate.spec.template.spec.volumes[0].nfs: " + noDriver},
		},
		"annotations of other controllers": {
			`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i, annotations: {team: a, kubernetes.io/ingress.class: nginx, nginx.ingress.kubernetes.io/affinity: cookie}}}`,
			[]string{
				"metadata.annotations[nginx.ingress.kubernetes.io/affinity]: is ignored by evenkeel's Ingress",
			},
		},
	} {
		if diff := cmp.Diff(tt.want, Warnings(testmanifest.ReadOne(t, tt.manifest).Object)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestSupportPageIsCurrent(t *testing.T) {
	const path = "../../../docs/reference/supported.md"
	page := supportPage()
	if *update {
		testkit.Must(t, os.WriteFile(path, []byte(page), 0o644))
	}
	written, err := os.ReadFile(path)
	testkit.Must(t, err)
	if diff := cmp.Diff(page, string(written)); diff != "" {
		t.Errorf("run `go test ./internal/kube/support -update`:\n%s", diff)
	}
}

// listedInFull are the types whose honoured fields the page names too.
var listedInFull = []reflect.Type{
	reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.Container](),
	reflect.TypeFor[corev1.Probe](), reflect.TypeFor[corev1.Lifecycle](),
	reflect.TypeFor[corev1.PodSecurityContext](), reflect.TypeFor[corev1.SecurityContext](),
	reflect.TypeFor[corev1.VolumeSource](), reflect.TypeFor[corev1.VolumeMount](),
	reflect.TypeFor[corev1.PersistentVolumeClaimSpec](),
	reflect.TypeFor[corev1.ServiceSpec](), reflect.TypeFor[networkingv1.IngressSpec](),
	reflect.TypeFor[appsv1.DeploymentSpec](), reflect.TypeFor[appsv1.StatefulSetSpec](),
	reflect.TypeFor[appsv1.DaemonSetSpec](),
	reflect.TypeFor[batchv1.JobSpec](), reflect.TypeFor[batchv1.CronJobSpec](),
	reflect.TypeFor[policyv1.PodDisruptionBudgetSpec](), reflect.TypeFor[autoscalingv2.HorizontalPodAutoscalerSpec](),
}

func supportPage() string {
	var page strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
	code := func(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

	line("# What is supported\n")
	line("evenkeel accepts what Kubernetes 1.34 accepts, and knows the fields added up to 1.37. " +
		"Where it does not act on a kind or a field, " +
		"the API answers with a warning, which `kubectl` and `evenkeel up -f` print.\n")
	line("This page is generated from the table behind those warnings, `internal/kube/support/table.go`, " +
		"by `go test ./internal/kube/support -update`.\n")
	line("## Kinds\n")
	var honoured []string
	for _, kind := range kube.Kinds() {
		if storedOnly[kind.Kind] == "" {
			honoured = append(honoured, kind.Kind)
		}
	}
	slices.Sort(honoured)
	line("Served as in Kubernetes: %s, and the kinds that a CustomResourceDefinition adds.\n",
		strings.Join(honoured, ", "))
	line("| Stored and not acted on | So |\n|---|---|")
	for _, name := range slices.Sorted(maps.Keys(storedOnly)) {
		line("| %s | %s |", name, storedOnly[name])
	}

	line("\n## Fields that are not honoured\n\n| In | Field | Value | Effect |\n|---|---|---|---|")
	for rest := gaps; len(rest) > 0; {
		first, names := rest[0], []string{}
		for ; len(rest) > 0 && rest[0].in == first.in && rest[0].effect == first.effect &&
			rest[0].condition == first.condition; rest = rest[1:] {
			names = append(names, rest[0].field)
		}
		condition := first.condition
		if condition == "" {
			condition = "any"
		}
		line("| %s | %s | %s | %s |", first.in.Name(), code(names), condition, first.effect)
	}
	line("| Container | `restartPolicy` | on an app container, or other than Always | %s |", gateOff)
	line("\nOf the annotations meant for an ingress controller, %s are honoured, and these after `%s`: %s. "+
		"Each other one gets a warning, and an [access rule](ingress.md#access-rules) also closes its paths.",
		code(honouredIngressAnnotations), nginx.Prefix,
		code(slices.Concat(nginx.RoutingAnnotations, nginx.AccessAnnotations)))
	line("\n`image` volumes are refused, as in Kubernetes 1.34. `windowsOptions` have no effect, " +
		"as on any Linux node. A claim's size is not enforced. `hostNetwork` means the network of the logical nodes, " +
		"not the machine's.")

	line("\n## Fields that are honoured\n\nA star marks a field with an exception above.\n\n| In | Fields |\n|---|---|")
	for _, shape := range listedInFull {
		var names []string
		for _, name := range slices.Sorted(maps.Keys(kube.JSONFields(shape))) {
			switch i := slices.IndexFunc(gaps, func(g gap) bool { return g.in == shape && g.field == name }); {
			case name == "windowsOptions", name == "image" && shape.Name() == "VolumeSource":
			case i < 0 && len(planSearch(elementType(kube.JSONFields(shape)[name].Type), nil)) == 0:
				names = append(names, "`"+name+"`")
			case i < 0 || gaps[i].applies != nil:
				names = append(names, "`"+name+"`\\*")
			}
		}
		line("| %s | %s |", shape.Name(), strings.Join(names, ", "))
	}
	return page.String()
}
