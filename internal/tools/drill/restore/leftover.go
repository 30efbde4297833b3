package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const (
	// roleLabel marks a drill's own pods, whose names are evenkeel-ROLE-SUFFIX.
	roleLabel = "evenkeel/role"
	podKind   = "pod"
)

// Leftover is a workload that a drill has changed and not put back, or a drill's temporary pod.
type Leftover struct {
	workload.Ref
	// Running is set if its drill is still at work.
	Running bool

	uid       types.UID
	heartbeat string
}

// IsPod tells a temporary pod from a workload.
func (l Leftover) IsPod() bool { return l.Kind == podKind }

// Find lists the leftovers of a namespace, or of all if it is empty.
// If there are any, it says so to watching, and takes up to Silence to see whose drills still run.
func Find(ctx context.Context, client kubernetes.Interface, namespace string, watching func()) ([]Leftover, error) {
	found, err := list(ctx, client, namespace)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	watching()
	silent := func(l Leftover) bool { return !l.Running }
	for began := time.Now(); time.Since(began) < Silence && slices.ContainsFunc(found, silent); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(beatEvery):
		}
		latest, err := list(ctx, client, namespace)
		if err != nil {
			return nil, err
		}
		for i, now := range latest {
			at := slices.IndexFunc(found, func(earlier Leftover) bool { return earlier.uid == now.uid })
			latest[i].Running = at < 0 || found[at].Running || found[at].heartbeat != now.heartbeat
		}
		found = latest
	}
	return found, nil
}

func list(ctx context.Context, client kubernetes.Interface, namespace string) (found []Leftover, _ error) {
	workloads, err := workload.List(ctx, client, namespace)
	if err != nil {
		return nil, err
	}
	for _, w := range workloads {
		heartbeat, hasLabel := w.Object.GetLabels()[HeartbeatLabel]
		_, hasRecord := w.Object.GetAnnotations()[RecordKey]
		if hasLabel || hasRecord {
			found = append(found, Leftover{Ref: w.Ref, uid: w.Object.GetUID(), heartbeat: heartbeat})
		}
	}
	pods, err := client.CoreV1().Pods(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: roleLabel + " in (load, jobs)"})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	for _, pod := range pods.Items {
		isDrills := strings.HasPrefix(pod.Name, "evenkeel-"+pod.Labels[roleLabel]+"-") && len(pod.OwnerReferences) == 0
		if isDrills && pod.DeletionTimestamp == nil {
			found = append(found, Leftover{
				Ref: workload.Ref{Kind: podKind, Namespace: pod.Namespace, Name: pod.Name},
				uid: pod.UID, heartbeat: pod.Labels[HeartbeatLabel],
			})
		}
	}
	return found, nil
}

// ErrUnusable marks a record that no further try will make use of.
var ErrUnusable = errors.New("cannot be used")

// Finish deletes a temporary pod, or undoes a workload's change as Change.Undo does.
func (l Leftover) Finish(ctx context.Context, client kubernetes.Interface, options Options) (keptOthers bool, _ error) {
	if l.IsPod() {
		only := metav1.NewPreconditionDeleteOptions(string(l.uid))
		if err := goneIsFine(client.CoreV1().Pods(l.Namespace).Delete(ctx, l.Name, *only)); err != nil {
			return false, fmt.Errorf("delete %s: %w", l.Ref, err)
		}
		return false, nil
	}
	now, err := read(ctx, client, l.Ref)
	if err != nil {
		return false, goneIsFine(err)
	}
	if beat := now.Labels[HeartbeatLabel]; beat != "" && beat != l.heartbeat {
		return false, fmt.Errorf("a drill has begun to work on %s since it was found", l.Ref)
	}
	text, err := recordText(ctx, client, now)
	if err != nil {
		return false, err
	}
	if text == "" && now.Labels[RecordKey] != "" {
		return false, fmt.Errorf("the labels of %s %w, since its annotation %s is gone; check the spec yourself, "+
			"and then run `kubectl label -n %s %[1]s %[3]s- %[5]s-`",
			l.Ref, ErrUnusable, RecordKey, l.Namespace, HeartbeatLabel)
	}
	change := &Change{client: client, ref: l.Ref, adopted: true}
	if text != "" {
		change.record, err = decodeRecord(text, now)
		if err != nil {
			return false, fmt.Errorf("the annotation %s of %s %w, since %w; check the spec yourself, and then run "+
				"`kubectl annotate -n %s %[2]s %[1]s-`", RecordKey, l.Ref, ErrUnusable, err, l.Namespace)
		}
		change.id, change.digest = change.record.Drill, digest([]byte(text))
	}
	change.beat()
	return change.Undo(ctx, options)
}

// recordText finds the record, or returns "". `kubectl rollout undo` replaces a Deployment's annotations with an old
// ReplicaSet's. The controller's copy of the record then serves, if the workload's own label vouches for it.
func recordText(ctx context.Context, client kubernetes.Interface, now *object) (string, error) {
	own, wanted := now.Annotations[RecordKey], now.Labels[RecordKey]
	if wanted == "" || wanted == digest([]byte(own)) {
		return own, nil
	}
	history, err := readHistory(ctx, client, now.view)
	for _, revision := range history {
		if text := revision.Annotations[RecordKey]; digest([]byte(text)) == wanted {
			return text, nil
		}
	}
	return own, err
}
