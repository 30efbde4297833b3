// Package restore changes a workload of a real cluster so that anyone can put it back, and puts it back.
//
// Each write of the spec carries a record of the way back, in an annotation. A label beats while the drill
// runs, so that another process can tell a drill that was killed from one that is at work.
package restore

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// RecordKey names the annotation that holds the record, and the label that holds its digest.
	RecordKey = "evenkeel/drill-undo"
	// HeartbeatLabel changes for as long as the drill that set it runs.
	HeartbeatLabel = "evenkeel/drill-heartbeat"

	recordFormat   = 1
	maxRecordBytes = 8 << 20
)

// record is the way back. Whoever may annotate the workload may have written it, so it names no other object:
// all that it says applies to the workload that carries it, and to the revisions that this workload controls.
type record struct {
	Format int       `json:"format"`
	UID    types.UID `json:"uid"`
	// Drill tells one change from another. StartedBy is for whoever reads the record by hand.
	Drill     string `json:"drill"`
	StartedBy string `json:"startedBy"`

	// Before is the spec to go back to, and After is the spec as the drill last wrote it.
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
	// LastApplied is the annotation of `kubectl apply` at that write.
	LastApplied string                      `json:"lastApplied,omitempty"`
	Owners      []metav1.ManagedFieldsEntry `json:"owners,omitempty"`
	// Disowned are the fields of the spec that the drill has written, and has left without an owner.
	Disowned *metav1.FieldsV1 `json:"disowned,omitempty"`

	History []pastRevision `json:"history,omitempty"`
	// Trials are digests of the pod templates that exist only because of the drill.
	Trials []string `json:"trials,omitempty"`
}

// pastRevision is a ReplicaSet or a ControllerRevision as it was before the drill.
type pastRevision struct {
	Name   string `json:"name"`
	Number int64  `json:"number"`
	// Annotations are a ReplicaSet's, which its controller overwrites when it becomes the current one.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// encode compresses, since the record holds the spec several times and annotations may have 256 KiB in all.
func (r *record) encode() (string, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(r), writer.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

// decodeRecord refuses a record that does not belong to the workload.
func decodeRecord(text string, of *object) (*record, error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return nil, errors.New("it is not a record of drill's")
	}
	r := &record{}
	if err := json.NewDecoder(io.LimitReader(reader, maxRecordBytes)).Decode(r); err != nil {
		return nil, fmt.Errorf("it is damaged or too large: %w", err)
	}
	if r.Format != recordFormat {
		return nil, fmt.Errorf("it has format %d, which another version of evenkeel writes", r.Format)
	}
	if r.UID != of.UID {
		return nil, errors.New("it was copied from another object")
	}
	for _, spec := range []json.RawMessage{r.Before, r.After} {
		view, err := of.withSpec(spec)
		if err != nil || len(view.Template.Spec.Containers) == 0 {
			return nil, errors.New("it holds no spec of a " + of.view.Kind)
		}
	}
	return r, nil
}

// digest is short enough for a label's value.
func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:20])
}
