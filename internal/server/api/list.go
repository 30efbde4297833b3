package api

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// A list can be as large as the store, so it is encoded and sent one item at a time.

// listHead is what comes before a list's items or a table's rows.
type listHead struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ListMeta                `json:"metadata"`
	Columns         []metav1.TableColumnDefinition `json:"columnDefinitions,omitempty"`
}

func (s *Server) sendList(c *call, page registry.Page, f format) error {
	c.beginAnswer(http.StatusOK, f.mediaType)
	if err := s.writeList(c, page, f); err != nil {
		s.config.Logger.Debug("a list was cut short", "path", c.request.URL.Path, "error", err)
		panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
	}
	return nil
}

func (s *Server) writeList(c *call, page registry.Page, f format) error {
	head := listHead{TypeMeta: c.resource.listType(), Metadata: page.ListMeta}
	if f.as == asTable {
		table := s.table(c, page, f)
		head.TypeMeta, head.Columns = table.TypeMeta, table.ColumnDefinitions
		return writeTextList(c, f, head, "rows", table.Rows)
	}
	if f.as != "" {
		head.TypeMeta = metav1.TypeMeta{APIVersion: f.asVersion, Kind: asMetadataList}
	}
	items := make([]runtime.Object, len(page.Items))
	for i, item := range page.Items {
		items[i] = s.present(c, item, f)
	}
	if f.mediaType == runtime.ContentTypeProtobuf {
		return writeProtobufList(c.writer, head, items)
	}
	return writeTextList(c, f, head, "items", items)
}

func writeTextList[T any](c *call, f format, head listHead, key string, items []T) error {
	if f.mediaType == runtime.ContentTypeYAML {
		return writeYAMLList(c.writer, head, key, items)
	}
	return writeJSONList(c.writer, head, key, items, isSet(c.query, "pretty"))
}

func writeJSONList[T any](w io.Writer, head listHead, key string, items []T, pretty bool) error {
	var newline, indent, space string
	if pretty {
		newline, indent, space = "\n", "  ", " "
	}
	// Each piece is built in the same buffer.
	var piece bytes.Buffer
	encoder := json.NewEncoder(&piece)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(head); err != nil {
		return err
	}
	piece.Truncate(piece.Len() - len(newline+"}\n"))
	piece.WriteString("," + newline + indent + `"` + key + `":` + space + "[")
	encoder.SetIndent(indent+indent, indent)
	for i := range items {
		if i > 0 {
			piece.WriteByte(',')
		}
		piece.WriteString(newline + indent + indent)
		if err := encoder.Encode(&items[i]); err != nil {
			return err
		}
		piece.Truncate(piece.Len() - len("\n"))
		if _, err := piece.WriteTo(w); err != nil {
			return err
		}
	}
	piece.WriteString(newline + indent + "]" + newline + "}\n")
	_, err := piece.WriteTo(w)
	return err
}

func writeYAMLList[T any](w io.Writer, head listHead, key string, items []T) error {
	piece, err := yaml.Marshal(head)
	if err != nil {
		return err
	}
	opening := key + ":\n"
	if len(items) == 0 {
		opening = key + ": []\n"
	}
	if _, err := w.Write(append(piece, opening...)); err != nil {
		return err
	}
	for i := range items {
		// Sequences of one item, written one after another, are one sequence.
		if piece, err = yaml.Marshal(items[i : i+1]); err != nil {
			return err
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// sizedMessage is a protobufMessage that knows its length before it is encoded.
type sizedMessage interface {
	Size() int
	Marshal() ([]byte, error)
}

// writeProtobufList writes a runtime.Unknown that holds the list.
func writeProtobufList(w io.Writer, head listHead, items []runtime.Object) error {
	const (
		typeField, rawField      = 1, 2 // of the envelope
		metadataField, itemField = 1, 2 // of the list
	)
	size := protowire.SizeTag(metadataField) + protowire.SizeBytes(head.Metadata.Size())
	for _, item := range items {
		size += protowire.SizeTag(itemField) + protowire.SizeBytes(item.(sizedMessage).Size())
	}
	if _, err := io.WriteString(w, protobufMagic); err != nil {
		return err
	}
	if err := writeField(w, typeField, &runtime.TypeMeta{APIVersion: head.APIVersion, Kind: head.Kind}); err != nil {
		return err
	}
	if err := beginField(w, rawField, size); err != nil {
		return err
	}
	if err := writeField(w, metadataField, &head.Metadata); err != nil {
		return err
	}
	for _, item := range items {
		if err := writeField(w, itemField, item.(sizedMessage)); err != nil {
			return err
		}
	}
	return nil
}

func beginField(w io.Writer, number protowire.Number, size int) error {
	_, err := w.Write(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(size)))
	return err
}

func writeField(w io.Writer, number protowire.Number, message sizedMessage) error {
	encoded, err := message.Marshal()
	if err != nil {
		return err
	}
	if err := beginField(w, number, len(encoded)); err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}
