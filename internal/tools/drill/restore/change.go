package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Options say how long an undo goes on.
type Options struct {
	// Wait is how long to wait for a rollback that makes no progress.
	Wait time.Duration
	// GiveUp ends the waiting and the retries. It may be nil.
	GiveUp <-chan struct{}
	// Step is told what the undo waits for.
	Step func(text string)
}

// Change is all that one scenario does to one workload. It must be undone, even if an Edit failed.
type Change struct {
	client kubernetes.Interface
	ref    workload.Ref
	id     string
	// adopted is set for the change of a drill that was killed.
	adopted bool
	// stopBeating is nil until the first write.
	stopBeating func()

	// mu keeps the heartbeat out of a read and its write.
	mu sync.Mutex
	// record and its digest are as last written, or as last found on the workload.
	record *record
	digest string
	// keptOthers is set once someone else's change has become part of the way back.
	keptOthers bool
	// copies are the revisions from before the first write. lost tells of those that the undo could not bring back.
	copies []revisionCopy
	lost   []string
}

// NewChange writes nothing yet.
func NewChange(client kubernetes.Interface, ref workload.Ref) *Change {
	return &Change{client: client, ref: ref, id: rand.String(12)}
}

// errOtherDrill means that the workload's record is not this Change's.
var errOtherDrill = errors.New("another drill has changed it, and has not put it back")

// Edit writes what edit does to a copy of the workload, together with the way back. It returns the result.
func (c *Change) Edit(ctx context.Context, edit func(*workload.Workload) error) (*workload.Workload, error) {
	c.beat()
	var sent string
	for {
		written, err := c.tryEdit(ctx, edit, &sent)
		if err == nil {
			return written.view, nil
		}
		if !apierrors.IsConflict(err) || ctx.Err() != nil {
			return nil, fmt.Errorf("change %s: %w", c.ref, err)
		}
		time.Sleep(conflictPause)
	}
}

// tryEdit leaves in sent the record that it tried to write. If that is there next time, only the reply was lost.
func (c *Change) tryEdit(ctx context.Context, edit func(*workload.Workload) error, sent *string) (*object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	if *sent != "" && now.Annotations[RecordKey] == *sent {
		return now, nil
	}
	edited := workload.Of(now.view.Object.DeepCopyObject().(kube.Object))
	if err := edit(edited); err != nil {
		return nil, err
	}
	from := c.record
	if from == nil {
		from, err = c.firstRecord(ctx, now)
		if err != nil {
			return nil, err
		}
	}
	raised := makeRoom(edited, now.view, from)
	spec, err := editedSpec(now, edited)
	if err != nil {
		return nil, err
	}
	next, err := from.advance(now, spec)
	if err != nil {
		return nil, err
	}
	*sent, err = next.encode()
	if err != nil {
		return nil, err
	}
	written, err := c.write(ctx, now, next)
	if raised && apierrors.IsInvalid(err) && c.ref.Kind == workload.StatefulSet {
		return nil, fmt.Errorf("%w; drill raises revisionHistoryLimit so that no old revision is pruned, "+
			"and if this cluster forbids that, delete the %d oldest ControllerRevisions first", err, maxTrials)
	}
	if err != nil {
		return nil, err
	}
	if sameJSON(written.Spec, spec) && !holdsSpec(written) {
		return written, nil
	}
	// What defaults and admission have added to it is not someone else's change.
	amended := *next
	amended.After = written.Spec
	amended.addTrial(written, written.view.Template)
	*sent = ""
	return c.amend(ctx, written, &amended)
}

func holdsSpec(o *object) bool {
	return slices.ContainsFunc(o.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return isDrills(entry) && ownsSpec(entry)
	})
}

// amend corrects the record after a write, and disowns what that write changed, which no single request can do.
// The spec is in place already, so only a conflict is worth another try.
func (c *Change) amend(ctx context.Context, written *object, amended *record) (*object, error) {
	c.record = amended
	for now := written; ; {
		owners, disowned, err := disown(now.ManagedFields, amended.Disowned)
		if err != nil {
			return written, err
		}
		amended.Disowned = disowned
		_, err = c.write(ctx, now, amended, set("/metadata/managedFields", owners))
		if !apierrors.IsConflict(err) {
			return written, err
		}
		now, err = read(ctx, c.client, c.ref)
		if err != nil || !sameJSON(now.Spec, written.Spec) {
			return written, err
		}
	}
}

// read also finds out whether a write of this Change arrived whose reply did not.
func (c *Change) read(ctx context.Context) (*object, error) {
	now, err := read(ctx, c.client, c.ref)
	if err != nil {
		return nil, err
	}
	if c.record != nil && c.record.UID != now.UID {
		return nil, errReplaced
	}
	text, hasRecord := now.Annotations[RecordKey]
	label := now.Labels[RecordKey]
	if label != "" && label == c.digest {
		return now, nil
	}
	if !hasRecord && label == "" {
		return now, nil
	}
	found, err := decodeRecord(text, now)
	if err != nil || found.Drill != c.id {
		return nil, errOtherDrill
	}
	c.record, c.digest = found, digest([]byte(text))
	return now, nil
}

var errReplaced = errors.New("it was deleted, and another has its name")

func (c *Change) firstRecord(ctx context.Context, now *object) (*record, error) {
	history, err := readHistory(ctx, c.client, now.view)
	if err != nil {
		return nil, err
	}
	c.copies, err = copyHistory(ctx, c.client, now.view)
	if err != nil {
		return nil, err
	}
	first := &record{
		Format: recordFormat, UID: now.UID, Drill: c.id, StartedBy: whoAmI(),
		Before: now.Spec, After: now.Spec, LastApplied: now.Annotations[corev1.LastAppliedConfigAnnotation],
	}
	for _, revision := range history {
		first.History = append(first.History, revision.remember())
	}
	return first, nil
}

func whoAmI() string {
	host, _ := os.Hostname() // it is only a hint for people
	if me, err := user.Current(); err == nil {
		return me.Username + "@" + host
	}
	return host
}

// maxTrials is how many revisions one scenario adds at most, with one for a deploy that comes meanwhile.
const maxTrials = 3

// makeRoom raises revisionHistoryLimit if a new template could make the controller prune an old revision.
func makeRoom(edited, now *workload.Workload, r *record) (raised bool) {
	limit := edited.HistoryLimit()
	if limit == nil || templateDigest(edited.Template) == templateDigest(now.Template) {
		return false
	}
	needed := int32(min(len(r.History)+maxTrials-1, math.MaxInt32))
	raised = *limit < needed
	*limit = max(*limit, needed)
	return raised
}

// editedSpec makes the edit in the server's own text.
func editedSpec(now *object, edited *workload.Workload) (json.RawMessage, error) {
	from, fromErr := marshalSpec(now.view.Object)
	to, toErr := marshalSpec(edited.Object)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return difference{from, to}.applyTo(now.Spec, edited.Kind)
}

// advance gives the record that goes with the write of a spec.
func (r *record) advance(now *object, spec json.RawMessage) (*record, error) {
	before, err := r.wayBack(now)
	if err != nil {
		return nil, err
	}
	written, err := now.withSpec(spec)
	if err != nil {
		return nil, err
	}
	next := *r
	next.Before, next.After = before, spec
	next.LastApplied = now.Annotations[corev1.LastAppliedConfigAnnotation]
	next.Owners = noteOwners(r.Owners, now.ManagedFields)
	// A deploy that came meanwhile has the drill's change in its template, and the undo replaces that template.
	next.addTrial(now, now.view.Template)
	next.addTrial(now, written.Template)
	return &next, nil
}

// addTrial notes a template, unless it is the one to go back to.
func (r *record) addTrial(o *object, template *corev1.PodTemplateSpec) {
	trial := templateDigest(template)
	before, err := o.withSpec(r.Before)
	if err == nil && trial != templateDigest(before.Template) && !slices.Contains(r.Trials, trial) {
		r.Trials = append(slices.Clip(r.Trials), trial)
	}
}

// write stores a record and its After in one request, unless the workload has changed since it was read.
func (c *Change) write(ctx context.Context, now *object, next *record, besides ...operation) (*object, error) {
	text, err := next.encode()
	if err != nil {
		return nil, err
	}
	annotations, labels := without(now.Annotations), without(now.Labels)
	annotations[RecordKey] = text
	labels[RecordKey], labels[HeartbeatLabel] = digest([]byte(text)), newBeat()
	written, err := patch(ctx, c.client, c.ref, append(besides, ifUnchanged(now), set("/spec", next.After),
		set("/metadata/annotations", annotations), set("/metadata/labels", labels))...)
	if err == nil {
		c.record, c.digest = next, labels[RecordKey]
	}
	return written, err
}

// beat starts the heartbeat. It beats only while the record is this Change's, so it never brings a label back.
func (c *Change) beat() {
	if c.stopBeating != nil {
		return
	}
	c.stopBeating = startHeartbeat(func(ctx context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.digest != "" {
			// A beat that fails is made up for by the next.
			_, _ = patch(ctx, c.client, c.ref,
				operation{"test", labelPath(RecordKey), c.digest}, set(labelPath(HeartbeatLabel), newBeat()))
		}
	})
}

func newBeat() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }
