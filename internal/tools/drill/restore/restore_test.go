package restore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// specWith gives a Deployment's spec, from more fields for the template's metadata and for its container.
func specWith(metadata, container string) json.RawMessage {
	return must(yaml.YAMLToJSON(fmt.Appendf(nil,
		"{replicas: 2, template: {metadata: {%s}, spec: {containers: [{name: app, %s}]}}}", metadata, container)))
}

func objectWith(spec json.RawMessage) *object {
	o := &object{Spec: spec, view: &workload.Workload{Ref: workload.Ref{Kind: workload.Deployment}}}
	o.UID = "uid"
	return o
}

func entry(
	manager string, operation metav1.ManagedFieldsOperationType, at int64, fields string,
) metav1.ManagedFieldsEntry {
	e := metav1.ManagedFieldsEntry{
		Manager: manager, Operation: operation, APIVersion: "apps/v1", Time: new(metav1.Unix(at, 0)),
	}
	if err := json.Unmarshal([]byte(fields), &e.FieldsV1); err != nil {
		panic(err)
	}
	return e
}

func inContainer(fields string) string {
	return `{"f:spec":{"f:template":{"f:spec":{"f:containers":{"k:{\"name\":\"app\"}":{".":{},` + fields + `}}}}}}`
}

func TestTheWayBackKeepsWhatOthersDid(t *testing.T) {
	const apply = metav1.ManagedFieldsOperationApply
	applied := func(container string) string { return `{"spec": ` + string(specWith("", container)) + `}` }
	before := specWith("", "image: v1, env: [{name: OLD}]")
	after := specWith("annotations: {drill: x}", "image: v2")
	for name, c := range map[string]struct {
		now, want   json.RawMessage
		lastApplied string
		owner       metav1.ManagedFieldsEntry
	}{
		"nothing": {now: after, want: before},
		"another image": {
			now: specWith("annotations: {drill: x}", "image: v3"), want: specWith("", "image: v3, env: [{name: OLD}]"),
		},
		"an annotation beside the drill's": {
			now:  specWith("annotations: {drill: x, theirs: z}", "image: v2"),
			want: specWith("annotations: {theirs: z}", "image: v1, env: [{name: OLD}]"),
		},
		"a client-side apply of the version on trial": {
			now: after, lastApplied: applied("image: v2"), want: specWith("", "image: v2"),
		},
		"a server-side apply of the version on trial": {
			now: after, owner: entry("helm", apply, 2, inContainer(`"f:name":{},"f:image":{}`)),
			want: specWith("", "image: v2"),
		},
		"an applier that only lost its fields to the drill": {
			now: after, owner: entry("helm", apply, 1, inContainer(`"f:name":{}`)), want: before,
		},
	} {
		r := &record{
			Before: before, After: after, LastApplied: applied("image: v1, env: [{name: OLD}]"),
			Owners: []metav1.ManagedFieldsEntry{entry("helm", apply, 1,
				inContainer(`"f:name":{},"f:image":{},"f:env":{"k:{\"name\":\"OLD\"}":{".":{},"f:name":{}}}`))},
		}
		now := objectWith(c.now)
		now.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: cmp.Or(c.lastApplied, r.LastApplied)}
		now.ManagedFields = []metav1.ManagedFieldsEntry{c.owner}
		if got, err := r.wayBack(now); err != nil || !sameJSON(got, c.want) {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, c.want)
		}
	}
}

func TestOnlyWhatTheDrillHoldsIsGivenBack(t *testing.T) {
	const update = metav1.ManagedFieldsOperationUpdate
	before := []metav1.ManagedFieldsEntry{
		entry("helm", update, 1, `{"f:spec":{"f:paused":{},"f:replicas":{}}}`),
	}
	now := []metav1.ManagedFieldsEntry{
		entry("kubectl", update, 2, `{"f:spec":{"f:paused":{}}}`),
		entry(workload.FieldManager, update, 3, `{"f:spec":{"f:minReadySeconds":{},"f:replicas":{}}}`),
	}
	want := []metav1.ManagedFieldsEntry{now[0], entry("helm", update, 1, `{"f:spec":{"f:replicas":{}}}`)}
	if got := must(json.Marshal(must(giveBack(before, now, nil)))); !sameJSON(got, must(json.Marshal(want))) {
		t.Errorf("the owners are %s", got)
	}
}

func TestADisownedFieldGoesBackUnlessSomeoneHasTakenIt(t *testing.T) {
	const update = metav1.ManagedFieldsOperationUpdate
	const both, label = `"f:spec":{"f:paused":{},"f:replicas":{}}`, `"f:metadata":{"f:labels":{"f:x":{}}}`
	before := []metav1.ManagedFieldsEntry{entry("helm", update, 1, "{"+both+"}")}
	written := []metav1.ManagedFieldsEntry{entry(workload.FieldManager, update, 2, "{"+label+","+both+"}")}
	now, disowned, err := disown(written, nil)
	if err != nil || !sameJSON(must(json.Marshal(now[0].FieldsV1)), []byte("{"+label+"}")) {
		t.Fatalf("the drill still owns %v (%v)", now, err)
	}
	now = append(now, entry("kubectl", update, 3, `{"f:spec":{"f:paused":{}}}`))
	want := []metav1.ManagedFieldsEntry{now[1], entry("helm", update, 1, `{"f:spec":{"f:replicas":{}}}`)}
	if got := must(json.Marshal(must(giveBack(before, now, disowned)))); !sameJSON(got, must(json.Marshal(want))) {
		t.Errorf("the owners are %s", got)
	}
}

func TestOnlyRevisionsThatTheLimitWouldHaveKeptComeBack(t *testing.T) {
	spec := json.RawMessage(`{"revisionHistoryLimit": 2}`)
	r := &record{Before: spec, After: spec, History: []pastRevision{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	for left, want := range map[string]string{"abc": "", "bc": "a", "c": "ba", "bcd": "", "cd": "b"} {
		var history []revision
		for _, name := range left {
			history = append(history, revision{ObjectMeta: metav1.ObjectMeta{Name: string(name)}})
		}
		var got string
		for _, past := range must(r.prunedEarly(objectWith(spec), history)) {
			got += past.Name
		}
		if got != want {
			t.Errorf("with %s left, %q would come back, want %q", left, got, want)
		}
	}
}

func TestARecordIsUntrusted(t *testing.T) {
	spec := specWith("", "image: v1")
	encoded := func(change func(*record)) string {
		r := &record{Format: recordFormat, UID: "uid", Before: spec, After: spec}
		change(r)
		return must(r.encode())
	}
	if _, err := decodeRecord(encoded(func(*record) {}), objectWith(spec)); err != nil {
		t.Fatal(err)
	}
	for want, text := range map[string]string{
		"not a record":    "{}",
		"another object":  encoded(func(r *record) { r.UID = "other" }),
		"another version": encoded(func(r *record) { r.Format++ }),
		"no spec":         encoded(func(r *record) { r.Before = json.RawMessage(`{"replicas": 0}`) }),
		"too large":       encoded(func(r *record) { r.StartedBy = strings.Repeat("x", maxRecordBytes) }),
	} {
		if _, err := decodeRecord(text, objectWith(spec)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// flakyAPI serves one Deployment that has no revisions.
type flakyAPI struct {
	mu         sync.Mutex
	deployment []byte
	downUntil  time.Time
	// losesReply makes the next patch arrive, and its caller get an error.
	losesReply bool
}

func (a *flakyAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	response := httptest.NewRecorder()
	if time.Now().Before(a.downUntil) {
		http.NotFound(response, request) // as a proxy in front of the API may answer
		return response.Result(), nil
	}
	response.Header().Set("Content-Type", "application/json")
	if request.Method == http.MethodPatch {
		patched, err := must(jsonpatch.DecodePatch(must(io.ReadAll(request.Body)))).Apply(a.deployment)
		if err != nil {
			response.WriteHeader(http.StatusUnprocessableEntity)
			return response.Result(), nil
		}
		a.deployment = patched
		if a.losesReply {
			a.losesReply = false
			return nil, errors.New("the reply was lost")
		}
	}
	if strings.HasSuffix(request.URL.Path, "/web") {
		must(response.Write(a.deployment))
	} else {
		must(response.WriteString("{}"))
	}
	return response.Result(), nil
}

func TestAnUndoOutlastsAFailingAPI(t *testing.T) {
	for name, c := range map[string]struct {
		losesReply bool
		down       time.Duration
		wantError  string
	}{
		"a lost reply":       {losesReply: true},
		"half a minute down": {down: 30 * time.Second},
		"down for good":      {down: time.Hour, wantError: "deployment/web still has the drill's change"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				spec := specWith("", "image: v1, fieldOfALaterKubernetes: 1")
				api := &flakyAPI{losesReply: c.losesReply, deployment: fmt.Appendf(nil,
					`{"metadata": {"name": "web", "namespace": "shop", "resourceVersion": "1"}, "spec": %s}`, spec)}
				client := kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://fake", Transport: api, QPS: -1})
				change := NewChange(client, workload.Ref{Kind: workload.Deployment, Namespace: "shop", Name: "web"})
				_, err := change.Edit(t.Context(), func(w *workload.Workload) error {
					workload.ScaleToZero(w)
					return nil
				})
				if (err != nil) != c.losesReply || sameJSON(must(specOf(api.deployment)), spec) {
					t.Fatalf("the edit gave %v and %s", err, api.deployment)
				}
				api.downUntil = time.Now().Add(c.down)
				_, err = change.Undo(t.Context(), Options{Wait: time.Minute, Step: func(string) {}})
				if c.wantError != "" {
					if err == nil || !strings.Contains(err.Error(), c.wantError) {
						t.Errorf("the undo gave %v", err)
					}
					return
				}
				marked := strings.Contains(string(api.deployment), "evenkeel/")
				if err != nil || marked || !sameJSON(must(specOf(api.deployment)), spec) {
					t.Errorf("the undo gave %v and %s", err, api.deployment)
				}
			})
		})
	}
}
