package differential

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// TestCorpus holds the file reader to kubectl's and to the server, and the server to the reference if there is one.
func TestCorpus(t *testing.T) {
	kubernetes, live := reference(t)
	evenkeel := local(t)
	files, byCode := 0, map[int32]int{}
	err := filepath.WalkDir(*corpus, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Name() == "Chart.yaml" {
			return nil // Helm's own file has an apiVersion, and is no object
		}
		text, err := os.ReadFile(path)
		if err != nil || filepath.Ext(path) == ".md" || filepath.Ext(path) == ".go" ||
			!bytes.Contains(text, []byte("apiVersion")) {
			return err
		}
		set, refusal := manifest.Read([]string{path}, nil)
		if slices.ContainsFunc(set.Inputs, func(input string) bool { return input != path }) {
			return nil // a kustomization, whose files have their own turn
		}
		files++
		refusal = errors.Join(refusal, set.Validate())
		objects, err := readAsKubectl(text)
		if err != nil && refusal == nil {
			t.Errorf("%s: the reader accepts what kubectl cannot read: %v", path, err)
		}
		readAlike(t, set, objects)
		faulty := err != nil
		for i, obj := range objects {
			got := evenkeel.dryRun(t, obj)
			if live {
				compare(t, fmt.Sprintf("%s, object %d", path, i+1), kubernetes.dryRun(t, obj), got)
			}
			byCode[got.Code]++
			faulty = faulty || got.Code == http.StatusBadRequest ||
				got.Code == http.StatusUnprocessableEntity || isRemoved(obj, got)
			if got.Code != 0 {
				t.Logf("%s, object %d: %d %.160q", path, i+1, got.Code, got.Messages)
			}
		}
		if !faulty && refusal != nil {
			t.Errorf("the reader refuses what the server accepts: %v", refusal)
		}
		return nil
	})
	if err != nil || byCode[0] == 0 {
		t.Fatalf("no object in %s was accepted: %v", *corpus, err)
	}
	t.Logf("%d files; objects by status code, 0 for accepted: %v", files, byCode)
}

// isRemoved tells a built-in kind in a version that is no longer served from a kind that nothing defines.
func isRemoved(obj object, got answer) bool {
	return got.Code == http.StatusNotFound &&
		slices.ContainsFunc(kube.Kinds(), func(kind *kube.Kind) bool { return kind.Kind == obj["kind"] })
}

func readAsKubectl(text []byte) (objects []object, err error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var obj object
		if err := decoder.Decode(&obj); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return objects, err
		}
		if items, isList := obj["items"].([]any); isList {
			for _, item := range items {
				inner, _ := item.(object)
				objects = append(objects, inner)
			}
		} else if obj["kind"] != nil {
			objects = append(objects, obj)
		}
	}
}

func readAlike(t *testing.T, set *manifest.Set, kubectls []object) {
	for _, doc := range set.Documents {
		var read object
		testenv.Must(t, json.Unmarshal(doc.JSON, &read))
		if !slices.ContainsFunc(kubectls, func(obj object) bool { return cmp.Equal(obj, read) }) {
			t.Errorf("%s: kubectl reads no such object: %s", doc.Where(), doc.JSON)
		}
	}
}
