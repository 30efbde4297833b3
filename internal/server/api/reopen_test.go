package api

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const (
	seedContainers = `containers: [{name: a, image: a}]`
	seedTemplate   = `template: {metadata: {labels: {a: a}}, spec: {` + seedContainers + `}}`
	seedWorkload   = `selector: {matchLabels: {a: a}}, ` + seedTemplate
	seedJob        = `spec: {template: {spec: {restartPolicy: Never, ` + seedContainers + `}}}`
	seedClaim      = `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	seedBinding    = `roleRef: {kind: ClusterRole, name: a}`
)

// seeds holds what a valid object needs besides its name. A kind that is not here needs nothing.
var seeds = map[string]string{
	"Event":                 `involvedObject: {kind: Pod, name: a, namespace: default}`,
	"PersistentVolumeClaim": seedClaim,
	"PersistentVolume":      `spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}`,
	"Pod":                   `spec: {` + seedContainers + `}`,
	"PodTemplate":           seedTemplate,
	"ReplicationController": `spec: {` + seedTemplate + `}`,
	"Service":               `spec: {ports: [{port: 80}]}`,
	"ControllerRevision":    `revision: 1, data: {a: 1}`,
	"DaemonSet":             `spec: {` + seedWorkload + `}`,
	"Deployment":            `spec: {` + seedWorkload + `}`,
	"ReplicaSet":            `spec: {` + seedWorkload + `}`,
	"StatefulSet": `spec: {` + seedWorkload +
		`, volumeClaimTemplates: [{metadata: {name: data}, ` + seedClaim + `}]}`,
	"HorizontalPodAutoscaler": `spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: A, name: a}}`,
	"CronJob":                 `spec: {schedule: "@daily", jobTemplate: {` + seedJob + `}}`,
	"Job":                     seedJob,
	"IngressClass":            `spec: {controller: example.com/a}`,
	"Ingress":                 `spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}`,
	"ClusterRoleBinding":      seedBinding,
	"RoleBinding":             seedBinding,
	"StorageClass":            `provisioner: a`,
	"CustomResourceDefinition": `spec: {group: NAME.example.com, scope: Namespaced, names: {kind: A, plural: as},
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`,
	"APIService":    `spec: {group: NAME.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1}`,
	"RuntimeClass":  `handler: a`,
	"EndpointSlice": `addressType: IPv4`,

	"GatewayClass":   `spec: {controllerName: example.com/a}`,
	"Gateway":        `spec: {gatewayClassName: a, listeners: [{name: a, port: 80, protocol: HTTP}]}`,
	"ReferenceGrant": `spec: {from: [{kind: A, namespace: a}], to: [{kind: A}]}`,
}

// TestEveryKindIsTheSameAfterReopening grows random valid objects of every kind, custom ones included.
func TestEveryKindIsTheSameAfterReopening(t *testing.T) {
	file := filepath.Join(t.TempDir(), "store.db")
	start := func() *testAPI {
		objects, err := registry.Open(file, slog.New(slog.DiscardHandler))
		must(t, err)
		return startAPI(t, func(c *Config) { c.Registry = objects })
	}
	a, random := start(), rand.New(rand.NewPCG(1, 2))
	var paths []string
	for _, kind := range kube.Kinds() {
		for i := range 3 {
			paths = append(paths, createRandom(a, random, kind, fmt.Sprintf("random-%d", i)))
		}
	}
	for i, content := range []string{
		`1.0`, `1e3`, `-0.0`, `0.1`, `9007199254740993`, `1e21`, `[]`, `{}`, `null`, `"<\u2028\ud800"`, `[[{"a": 2.0}]]`,
	} {
		const things = "/apis/random-0.example.com/v1/namespaces/default/as"
		body := fmt.Sprintf(`{"metadata": {"name": "c%d"}, "spec": {"a": %s}, "items": []}`, i, content)
		a.do("POST "+things, "application/json", body).want(201)
		paths = append(paths, fmt.Sprintf("%s/c%d", things, i))
	}
	before := map[string]answer{}
	for _, path := range paths {
		before[path] = a.get(path).want(200)
	}
	a.stop()
	must(t, a.server.registry.Close())

	a = start()
	for _, path := range paths {
		was := before[path]
		if diff := cmp.Diff(was.body, a.get(path).want(200).body); diff != "" {
			t.Errorf("%s differs after reopening:\n%s", path, diff)
		}
		if same := a.do("PUT "+path, "application/json", was.body).want(200); same.body != was.body {
			t.Errorf("an update that changes nothing changed %s:\n%s", path, cmp.Diff(was.body, same.body))
		}
		a.do("PATCH "+path, mergeType, `{"metadata": {"labels": {"reopened": "yes"}}}`).want(200, "reopened")
	}
}

// createRandom starts from a kind's seed, keeps each random change that leaves it valid, and returns its path.
func createRandom(a *testAPI, random *rand.Rand, kind *kube.Kind, name string) string {
	object := kind.New()
	must(a.t, yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(seeds[kind.Kind], "NAME", name)+"}"), object))
	switch kind.Kind {
	case "CustomResourceDefinition":
		name = "as." + name + ".example.com"
	case "APIService":
		name = "v1." + name + ".example.com"
	}
	path := "/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		path = "/api/v1"
	}
	namespace := ""
	if kind.Namespaced {
		namespace = metav1.NamespaceDefault
		path += "/namespaces/default"
	}
	object.SetName(name)
	object.SetNamespace(namespace)
	for range 80 {
		next := object.DeepCopyObject().(kube.Object)
		mutate(random, reflect.ValueOf(next).Elem())
		next.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
		next.SetName(name)
		next.SetNamespace(namespace)
		next.SetManagedFields(nil)
		_, err := a.server.registry.Create(kind,
			next.DeepCopyObject().(kube.Object), registry.WriteOptions{DryRun: true})
		if _, encodeErr := json.Marshal(next); err == nil && encodeErr == nil && !changesMeaning(next) {
			object = next
		}
	}
	body, err := json.Marshal(object)
	must(a.t, err)
	a.do("POST "+path+"/"+kind.Plural, "application/json", string(body)).want(201)
	return path + "/" + kind.Plural + "/" + name
}

// changesMeaning picks the objects that the server goes on to change, and definitions that serve nothing.
func changesMeaning(object kube.Object) bool {
	body, _ := json.Marshal(object)
	return slices.ContainsFunc([]string{`"aggregationRule"`, `"served":false`},
		func(part string) bool { return strings.Contains(string(body), part) })
}

// mutate changes one random place below value.
func mutate(random *rand.Rand, value reflect.Value) {
	switch leaf := value.Addr().Interface().(type) {
	case *apiresource.Quantity:
		*leaf = apiresource.MustParse(pick(random, "0", "0.5", "1024Mi", "1e3", "1500m", "0.0001"))
		return
	case *metav1.Time:
		*leaf = pick(random, metav1.Time{}, metav1.Unix(1e9, 5e8))
		return
	case *intstr.IntOrString:
		*leaf = intstr.Parse(pick(random, "0", "1", "a", "50%"))
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		if random.IntN(4) > 0 {
			mutate(random, value.Elem())
		}
	case reflect.Struct:
		if fields := kube.JSONFields(value.Type()); len(fields) > 0 {
			name := pick(random, slices.Sorted(maps.Keys(fields))...)
			if _, found := fields["spec"]; found && random.IntN(3) > 0 {
				name = "spec"
			}
			if name != "openAPIV3Schema" {
				mutate(random, value.FieldByIndex(fields[name].Index))
			}
		}
	case reflect.Slice:
		if value.Len() == 0 {
			length := random.IntN(2)
			value.Set(reflect.MakeSlice(value.Type(), length, length))
		}
		if value.Len() > 0 {
			mutate(random, value.Index(0))
		}
	case reflect.Map:
		entry := reflect.New(value.Type().Elem()).Elem()
		if random.IntN(2) > 0 {
			mutate(random, entry)
		}
		if value.IsNil() {
			value.Set(reflect.MakeMap(value.Type()))
		}
		value.SetMapIndex(reflect.ValueOf(pick(random, "b", "cpu")).Convert(value.Type().Key()), entry)
	case reflect.String:
		value.SetString(pick(random, "", "a", "/a", "é<", "example.com/a"))
	case reflect.Bool:
		value.SetBool(!value.Bool())
	case reflect.Int32, reflect.Int64:
		value.SetInt(pick[int64](random, 0, 1, 80))
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
