package supply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Objects returns what to apply before anything else.
func (p *Plan) Objects() (*manifest.Set, error) {
	set := &manifest.Set{}
	for _, object := range p.objects {
		text, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		set.Documents = append(set.Documents, manifest.Document{
			Object: object, JSON: text, File: "what drill supplies", Index: len(set.Documents) + 1,
		})
	}
	return set, nil
}

// First returns the files to apply after Objects. Their pods must be ready before the drill's own files are applied.
func (p *Plan) First() []*manifest.Set { return p.first }

// Prepare creates the namespaces that Objects and First need, and gives the nodes their labels and room.
func (p *Plan) Prepare(ctx context.Context, client kubernetes.Interface) error {
	var namespaces []string
	for _, object := range p.objects {
		namespaces = append(namespaces, object.GetNamespace())
	}
	for _, set := range p.first {
		for _, document := range set.Documents {
			namespaces = append(namespaces, document.Namespace())
		}
	}
	slices.Sort(namespaces)
	for _, name := range slices.Compact(namespaces) {
		if name == "" {
			continue
		}
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		_, err := client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create namespace %s: %w", name, err)
		}
	}
	for i, labels := range p.nodeLabels {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.equip(ctx, client, i, labels) })
		if err != nil {
			return fmt.Errorf("prepare %s: %w", nodeName(i), err)
		}
	}
	return nil
}

func (p *Plan) equip(ctx context.Context, client kubernetes.Interface, index int, labels map[string]string) error {
	nodes := client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, nodeName(index), metav1.GetOptions{})
	if err != nil {
		return err
	}
	short := corev1.ResourceList{}
	for name, amount := range p.room {
		if amount.Cmp(node.Status.Allocatable[name]) > 0 {
			short[name] = amount
		}
	}
	if len(labels) == 0 && len(short) == 0 {
		return nil
	}
	maps.Copy(node.Labels, labels)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.KeepCapacityAnnotation, "true")
	node, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
	if err != nil || len(short) == 0 {
		return err
	}
	had := node.Status.Capacity.DeepCopy()
	maps.Copy(node.Status.Capacity, short)
	maps.Copy(node.Status.Allocatable, short)
	if _, err := nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil || index > 0 {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(short)) {
		offered := short[name]
		item := Item{Kind: "NodeCapacity", Name: string(name)}
		if actual, exists := had[name]; exists {
			item.Detail = fmt.Sprintf("nodes offer %s so that the pods' requests fit; this machine has %s",
				&offered, &actual)
		} else {
			item.Detail = fmt.Sprintf("nodes offer %s as a placeholder; the pods get none", &offered)
			item.Placeholder = true
		}
		p.list(item)
	}
	return nil
}
