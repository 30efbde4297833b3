package env

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

// Field returns what a fieldRef selects.
func (p Pod) Field(path string) (string, error) {
	field, subscript, _ := strings.Cut(path, "['")
	switch field {
	case "metadata.name":
		return p.Name, nil
	case "metadata.namespace":
		return p.Namespace, nil
	case "metadata.uid":
		return string(p.UID), nil
	case "metadata.labels":
		return fromMap(p.Labels, subscript), nil
	case "metadata.annotations":
		return fromMap(p.Annotations, subscript), nil
	case "spec.nodeName":
		return p.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return p.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return p.HostIP, nil
	case "status.podIP", "status.podIPs":
		return p.IP, nil
	}
	return "", fmt.Errorf("unsupported fieldPath: %s", path)
}

func fromMap(values map[string]string, subscript string) string {
	if key, single := strings.CutSuffix(subscript, "']"); single {
		return values[key]
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, values[key]))
	}
	return strings.Join(lines, "\n")
}

// Resource returns what a resourceFieldRef selects, rounded up. own is the container
// that the selector means if it names none.
func (p Pod) Resource(selector *corev1.ResourceFieldSelector, own *corev1.Container) (string, error) {
	container := own
	if i := lifecycle.Index(p.Pod, selector.ContainerName); i >= 0 {
		container = lifecycle.Spec(p.Pod, i)
	} else if selector.ContainerName != "" || own == nil {
		return "", fmt.Errorf("container %s not found", selector.ContainerName)
	}
	section, suffix, _ := strings.Cut(selector.Resource, ".")
	name := corev1.ResourceName(suffix)
	amount := container.Resources.Requests[name]
	if section == "limits" {
		amount = container.Resources.Limits[name]
		if amount.IsZero() {
			amount = p.Allocatable[name]
		}
	}
	divisor := selector.Divisor
	if divisor.IsZero() {
		divisor = *resource.NewQuantity(1, resource.DecimalSI)
	}
	have, unit := amount.Value(), divisor.Value()
	if name == corev1.ResourceCPU {
		have, unit = amount.MilliValue(), divisor.MilliValue()
	}
	return strconv.FormatInt((have+unit-1)/unit, 10), nil
}
