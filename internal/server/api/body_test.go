package api

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func TestAnExtremeQuantityIsRefusedInEveryKindOfWrite(t *testing.T) {
	const autoscalers = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers"
	a := startAPI(t)
	a.create(pods, scheduledPod)
	for _, quantity := range []string{`"1e999999999"`, `"1e-999999999"`, `"` + strings.Repeat("9", 1<<20) + `"`} {
		pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"overhead": {"cpu": ` +
			quantity + `}}}`
		status := `{"status": {"containerStatuses": [{"name": "app", "allocatedResources": {"cpu": ` + quantity + `}}]}}`
		for _, write := range []struct{ request, contentType, body string }{
			{"POST " + pods, runtime.ContentTypeJSON, pod},
			{"POST " + pods, yamlType, "# not JSON\n" + pod},
			{"PUT " + pods + "/p", runtime.ContentTypeJSON, pod},
			{"PUT " + pods + "/p/status", runtime.ContentTypeJSON, status},
			{"PATCH " + pods + "/p", mergeType, pod},
			{"PATCH " + pods + "/p", strategicType, pod},
			{"PATCH " + pods + "/p", jsonPatchType,
				`[{"op": "add", "path": "/spec/overhead", "value": {"cpu": ` + quantity + `}}]`},
			{"PATCH " + pods + "/p/status", strategicType, status},
			{"PATCH " + pods + "/p?fieldManager=a", applyType, pod},
			{"PATCH " + pods + "/p?fieldManager=a", applyType, strings.Replace(pod, `"1e`, `"1\u0065`, 1)},
			{"POST /apis/apps/v1/namespaces/default/controllerrevisions", runtime.ContentTypeJSON,
				`{"metadata": {"name": "r"}, "data": {"spec": {"template": ` + pod + `}}}`},
			{"POST " + autoscalers, yamlType, `{metadata: {name: h, annotations: {evenkeel/autoscaling-v2-metrics: ` +
				`'[{"pods": {"target": {"value": ` + quantity + `}}}]'}}}`},
		} {
			got := a.do(write.request, write.contentType, write.body)
			if got.code/100 != 4 || !strings.Contains(got.body, "out of range") {
				t.Errorf("%s as %s: %d %.300s", write.request, write.contentType, got.code, got.body)
			}
		}
	}
	a.create(configMaps, `{metadata: {name: c}, data: {commit: "1e999999999"}}`)
}

// The checks find quantities by the types' tags. This tries each place where a kind has one.
func TestEveryQuantityOfEveryKindIsCheckedInJSONAndProtobuf(t *testing.T) {
	const harmless, extreme = "123456789012", "1e-999999999"
	places := 0
	for _, kind := range kube.Kinds() {
		object := kind.New()
		eachQuantity(reflect.ValueOf(object).Elem(), nil, apiresource.MustParse(harmless), func() {
			places++
			for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
				body, err := encode(object, mediaType)
				must(t, err)
				body = []byte(strings.ReplaceAll(string(body), harmless, extreme))
				if _, err := decode(body, mediaType, kind.New()); !strings.Contains(fmt.Sprint(err), "out of range") {
					t.Errorf("%s as %s gave %v: %q", kind.Kind, mediaType, err, body)
				}
			}
		})
	}
	if places < 100 {
		t.Errorf("only %d places were tried", places)
	}
}

// eachQuantity puts quantity in each place below value in turn, and calls visit.
func eachQuantity(value reflect.Value, above []reflect.Type, quantity apiresource.Quantity, visit func()) {
	shape := value.Type()
	if slices.Contains(above, shape) {
		return
	}
	above = append(above, shape)
	defer value.SetZero()
	switch {
	case shape == kube.QuantityType:
		value.Set(reflect.ValueOf(quantity))
		visit()
	case shape.Kind() == reflect.Pointer:
		value.Set(reflect.New(shape.Elem()))
		eachQuantity(value.Elem(), above, quantity, visit)
	case shape.Kind() == reflect.Slice:
		value.Set(reflect.MakeSlice(shape, 1, 1))
		eachQuantity(value.Index(0), above, quantity, visit)
	case shape.Kind() == reflect.Map:
		entry := reflect.New(shape.Elem()).Elem()
		eachQuantity(entry, above, quantity, func() {
			value.Set(reflect.MakeMap(shape))
			value.SetMapIndex(reflect.Zero(shape.Key()), entry)
			visit()
		})
	case shape.Kind() == reflect.Struct:
		for _, member := range kube.JSONFields(shape) {
			eachQuantity(value.FieldByIndex(member.Index), above, quantity, visit)
		}
	}
}

func TestABodyOfTooManyValuesIsRefusedBeforeItIsParsed(t *testing.T) {
	a := startAPI(t)
	wide := `{"spec": {"containers": [` + strings.Repeat("{},", maxBodyValues) + `{}]}}`
	a.do("POST "+pods, runtime.ContentTypeJSON, wide).want(413, "keys and values")
	a.do("POST "+pods, yamlType, "a: "+wide).want(413, "keys and values")
	envelope := runtime.Unknown{Raw: []byte(strings.Repeat("\x12\x02\x12\x00", maxBodyValues))} // spec.containers
	binary, err := envelope.Marshal()
	must(t, err)
	a.do("POST "+pods, runtime.ContentTypeProtobuf, protobufMagic+string(binary)).want(413, "keys and values")
	a.create(configMaps, "metadata: {name: c}\ndata:\n  table: |\n    ["+strings.Repeat("1,", maxBodyValues+1))
}

func TestLargeWritesTakeTurnsAndAllSucceed(t *testing.T) {
	const size, writers = 900 << 10, 16
	var working, most atomic.Int64
	a := startAPI(t, func(c *Config) {
		c.Lint = func(kube.Object) []string {
			most.Store(max(most.Load(), working.Add(1)))
			defer working.Add(-1)
			time.Sleep(100 * time.Millisecond) // gives the others time to overlap
			return nil
		}
	})
	body := `{"metadata": {"generateName": "c-"}, "data": {"a": "` + strings.Repeat("x", size) + `"}}`
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			if got := a.do("POST "+configMaps, runtime.ContentTypeJSON, body); got.code != 201 {
				t.Errorf("got %d: %.200s", got.code, got.body)
			}
		})
	}
	all.Wait()
	if most.Load()*size*copiesPerWrite > decodingBytes {
		t.Errorf("%d large writes were under way at once", most.Load())
	}
	if memory := a.server.memory; !memory.decoding.TryAcquire(decodingBytes) || !memory.receiving.TryAcquire(receivingBytes) {
		t.Error("a budget was not given back")
	}
}
