package loadpod

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	kubeyaml "sigs.k8s.io/yaml"

	manifests "github.com/evenkeel-project/evenkeel/internal/manifest"
)

const maxPatchSize = 1 << 20

// Patch is a strategic merge patch of the pod, in JSON. The empty one changes nothing.
type Patch []byte

// ParsePatch reads the value of --load-patch: YAML or JSON, or @FILE.
func ParsePatch(value string) (_ Patch, err error) {
	if value == "" {
		return nil, nil
	}
	name, text := "--load-patch", []byte(value)
	if path, isFile := strings.CutPrefix(value, "@"); isFile {
		name = path
		text, err = readPatchFile(path)
		if err != nil {
			return nil, fmt.Errorf("--load-patch: %w", err)
		}
	}
	roots, err := manifests.ParsePlain(name, text)
	if err != nil {
		return nil, err
	}
	if len(roots) != 1 || roots[0].Kind != yaml.MappingNode {
		return nil, errors.New("--load-patch must be one part of a pod, such as " +
			"'{spec: {serviceAccountName: tester}}', or @FILE")
	}
	plain, err := yaml.Marshal(roots[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	patch, err := kubeyaml.YAMLToJSONStrict(plain)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	_, err = Patch(patch).apply(manifest("", ""))
	return patch, err
}

func readPatchFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPatchSize+1))
	if len(text) > maxPatchSize {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxPatchSize)
	}
	return text, err
}

func (p Patch) apply(pod *corev1.Pod) (*corev1.Pod, error) {
	if len(p) == 0 {
		return pod, nil
	}
	original, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, p, corev1.Pod{})
	if err != nil {
		return nil, fmt.Errorf("--load-patch: %w", err)
	}
	patched := &corev1.Pod{}
	decoder := json.NewDecoder(bytes.NewReader(merged))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(patched); err != nil {
		return nil, fmt.Errorf("--load-patch does not fit a pod: %w", err)
	}
	container := loadContainer(patched)
	keepsLabels := labelsOf(pod.Name).AsSelector().Matches(labels.Set(patched.Labels))
	switch {
	case patched.Name != pod.Name || patched.Namespace != pod.Namespace || !keepsLabels:
		return nil, errors.New("--load-patch may not change the pod's name, namespace or evenkeel/ labels, " +
			"by which drill deletes it")
	case len(patched.OwnerReferences) > 0 || len(patched.Finalizers) > 0:
		return nil, errors.New("--load-patch may not give the pod an owner or a finalizer")
	case container == nil:
		return nil, fmt.Errorf("--load-patch may not remove the container %q", containerName)
	case container.SecurityContext == nil:
		container.SecurityContext = &corev1.SecurityContext{}
	}
	return patched, nil
}
