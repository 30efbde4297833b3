package env

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// objects holds one namespace's.
type objects[T any] map[string]T

func (o objects[T]) Get(_, name string) (T, bool) { object, found := o[name]; return object, found }
func (o objects[T]) List(string) []T              { return slices.Collect(maps.Values(o)) }

func world(t *testing.T, container string) (Pod, *corev1.Container) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: map[string]string{"a/b": "c"}},
	}
	if err := yaml.UnmarshalStrict([]byte("containers: [{name: app, "+container+"}]"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return Pod{
		Pod: pod, IP: "10.244.0.9", Allocatable: corev1.ResourceList{"cpu": resource.MustParse("8")},
		ConfigMaps: objects[*corev1.ConfigMap]{"map": {Data: map[string]string{"X": "map", "RAW": "$(X)"}}},
		Secrets: objects[*corev1.Secret]{
			"secret": {Data: map[string][]byte{"X": []byte("secret")}}, "binary": {Data: map[string][]byte{"X": {0}}},
		},
		Services: objects[*corev1.Service]{
			"my-db": {
				ObjectMeta: metav1.ObjectMeta{Name: "my-db"},
				Spec: corev1.ServiceSpec{
					ClusterIP: "10.96.0.5", Ports: []corev1.ServicePort{{Name: "sql", Port: 5432, Protocol: "TCP"}},
				},
			},
			"headless": {
				ObjectMeta: metav1.ObjectMeta{Name: "headless"},
				Spec:       corev1.ServiceSpec{ClusterIP: "None", Ports: []corev1.ServicePort{{Port: 1}}},
			},
		},
	}, &pod.Spec.Containers[0]
}

func TestValueOfX(t *testing.T) { // ENV-1, ENV-2
	const both = `envFrom: [{configMapRef: {name: map}}, {secretRef: {name: secret}}]`
	from := func(source string) string { return `env: [{name: X, valueFrom: {` + source + `}}]` }
	for container, want := range map[string]string{
		both: "secret",
		both + `, env: [{name: X, value: "$(X)+$(RAW)+$(LATER)"}, {name: LATER, value: z}]`:                 "secret+$(X)+$(LATER)",
		`envFrom: [{prefix: P_, configMapRef: {name: map}}], env: [{name: X, value: $(P_X)}]`:               "map",
		`env: [{name: X, value: "$(MY_DB_SERVICE_HOST) $(MY_DB_SERVICE_PORT_SQL) $(MY_DB_PORT_5432_TCP)"}]`: "10.96.0.5 5432 tcp://10.96.0.5:5432",
		`env: [{name: X, value: $(HEADLESS_SERVICE_HOST)}]`:                                                 "$(HEADLESS_SERVICE_HOST)",
		both + ", " + from(
			`configMapKeyRef: {name: absent, key: X, optional: true}`): "secret",
		from(`secretKeyRef: {name: secret, key: X}`):                                                               "secret",
		from(`fieldRef: {fieldPath: status.podIP}`):                                                                "10.244.0.9",
		from(`fieldRef: {fieldPath: "metadata.labels['a/b']"}`):                                                    "c",
		from(`resourceFieldRef: {resource: limits.cpu}`):                                                           "8",
		from(`resourceFieldRef: {resource: requests.cpu}`) + `, resources: {requests: {cpu: 1100m}}`:               "2",
		from(`resourceFieldRef: {resource: limits.memory, divisor: 1Mi}`) + `, resources: {limits: {memory: 1Gi}}`: "1024",

		from(`secretKeyRef: {name: absent, key: X}`):     `secret "absent" not found`,
		from(`configMapKeyRef: {name: map, key: other}`): "couldn't find key other in ConfigMap shop/map",
		`envFrom: [{secretRef: {name: binary}}]`: "environment variable X holds a NUL byte; " +
			"mount binary data as a volume instead",
	} {
		pod, spec := world(t, container)
		vars, err := pod.Resolve(spec)
		got := fmt.Sprint(err)
		if err == nil {
			got, _ = vars.Lookup("X")
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", container, got, want)
		}
	}
}

func TestCommandLine(t *testing.T) { // ENV-3
	for container, want := range map[string]string{
		``: "entry cmd", `command: [a]`: "a", `args: [b]`: "entry b", `command: [a], args: [b]`: "a b",
	} {
		_, spec := world(t, container)
		words, err := CommandLine(spec, &Vars{}, []string{"entry"}, []string{"cmd"})
		if got := strings.Join(words, " "); err != nil || got != want {
			t.Errorf("%s: got %q, want %q", container, got, want)
		}
	}
}

func TestASmallSpecCannotExpandWithoutBound(t *testing.T) {
	pod, _ := world(t, "")
	large := strings.Repeat("x", maxBytes/4)
	pod.ConfigMaps = objects[*corev1.ConfigMap]{"large": {Data: map[string]string{"A": large}}}
	source := corev1.LocalObjectReference{Name: "large"}
	declared, references := []corev1.EnvVar{{Name: "A", Value: large}}, slices.Repeat([]string{"$(A)"}, 8)
	doubling, copies := corev1.Container{Env: declared}, corev1.Container{Env: declared}
	var keys, prefixes corev1.Container
	for _, name := range strings.Fields("B C D E F") {
		doubling.Env = append(doubling.Env, corev1.EnvVar{Name: "A", Value: "$(A)$(A)"})
		copies.Env = append(copies.Env, corev1.EnvVar{Name: name, Value: "$(A)"})
		keys.Env = append(keys.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: source, Key: "A"},
		}})
		prefixes.EnvFrom = append(prefixes.EnvFrom, corev1.EnvFromSource{
			Prefix: name, ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: source},
		})
	}
	for name, container := range map[string]corev1.Container{
		"doubling": doubling, "copies": copies, "keys": keys, "prefixes": prefixes,
		"command": {Env: declared, Command: references}, "args": {Env: declared, Args: references},
	} {
		vars, err := pod.Resolve(&container)
		if err == nil {
			_, err = CommandLine(&container, vars, nil, nil)
		}
		if !strings.Contains(fmt.Sprint(err), "over 2 MiB") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := ExpandLiterals(references, declared); err == nil {
		t.Error("a probe's command has no limit")
	}
}

func lookupA(name string) (string, bool) { return "$(A)!", name == "A" }

func TestExpand(t *testing.T) { // ENV-2
	for text, want := range map[string]string{
		"$(A)$(A)": "$(A)!$(A)!",
		"$$(A)":    "$(A)",
		"$$$(A)":   "$$(A)!",
		"$A $ $":   "$A $ $",
		"$(B$$)":   "$(B$$)",
		"$(A":      "$(A",
		"$( $$":    "$( $",
		"$()":      "$()",
	} {
		if got, _ := Expand(text, lookupA, maxBytes); got != want {
			t.Errorf("Expand(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("a $(A) $$ $(")
	f.Fuzz(func(t *testing.T, text string) {
		Expand(text, lookupA, maxBytes)
		if got, _ := Expand(strings.ReplaceAll(text, "$", "$$"), lookupA, len(text)); got != text {
			t.Errorf("escaping %q gave back %q", text, got)
		}
	})
}
