package api

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// pieceWriter notes the largest piece that it was given.
type pieceWriter struct {
	bytes.Buffer
	largest int
}

func (w *pieceWriter) Write(piece []byte) (int, error) {
	w.largest = max(w.largest, len(piece))
	return w.Buffer.Write(piece)
}

func TestAListIsSentOneItemAtATime(t *testing.T) {
	const itemBytes = 10 << 10
	head := listHead{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"},
		Metadata: metav1.ListMeta{ResourceVersion: "7", Continue: "more"},
	}
	for name, write := range map[string]func(io.Writer, []runtime.Object) error{
		"JSON":     func(w io.Writer, l []runtime.Object) error { return writeJSONList(w, head, "items", l, false) },
		"pretty":   func(w io.Writer, l []runtime.Object) error { return writeJSONList(w, head, "items", l, true) },
		"YAML":     func(w io.Writer, l []runtime.Object) error { return writeYAMLList(w, head, "items", l) },
		"protobuf": func(w io.Writer, l []runtime.Object) error { return writeProtobufList(w, head, l) },
	} {
		for _, count := range []int{0, 1, 20} {
			want := &corev1.ConfigMapList{TypeMeta: head.TypeMeta, ListMeta: head.Metadata}
			var items []runtime.Object
			for i := range count {
				item := &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i)},
					Data:       map[string]string{"large": strings.Repeat("x", itemBytes)},
				}
				// YAML has a special way to write an item's last value if that ends in blank lines.
				item.UID = "two\nlines\n\n"
				items, want.Items = append(items, item), append(want.Items, *item)
			}
			var sent pieceWriter
			must(t, write(&sent, items))
			got, _, err := scheme.Codecs.UniversalDeserializer().Decode(sent.Bytes(), nil, nil)
			if err != nil || !equality.Semantic.DeepEqual(got, want) {
				t.Errorf("%s of %d items does not read back: %v", name, count, err)
			}
			if sent.largest > 2*itemBytes {
				t.Errorf("%s of %d items was sent in a piece of %d bytes", name, count, sent.largest)
			}
		}
	}
}
