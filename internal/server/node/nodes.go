package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	goruntime "runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
)

// logicalLabel tells the Nodes that evenkeel made from any that a user did.
const logicalLabel = "evenkeel/logical-node"

// retryWrite is the pause before a write that failed, as on a full disk, is tried again.
const retryWrite = time.Second

var healthyConditions = []corev1.NodeCondition{
	{
		Type:    corev1.NodeMemoryPressure,
		Status:  corev1.ConditionFalse,
		Reason:  "KubeletHasSufficientMemory",
		Message: "kubelet has sufficient memory available",
	},
	{
		Type:    corev1.NodeDiskPressure,
		Status:  corev1.ConditionFalse,
		Reason:  "KubeletHasNoDiskPressure",
		Message: "kubelet has no disk pressure",
	},
	{
		Type:    corev1.NodePIDPressure,
		Status:  corev1.ConditionFalse,
		Reason:  "KubeletHasSufficientPID",
		Message: "kubelet has sufficient PID available",
	},
	{
		Type:    corev1.NodeReady,
		Status:  corev1.ConditionTrue,
		Reason:  "KubeletReady",
		Message: "kubelet is posting ready status",
	},
}

func (n *Node) nodeChanged(old, node *corev1.Node) {
	name := cmp.Or(node, old).Name
	n.mu.Lock()
	defer n.mu.Unlock()
	was, ours := n.failed[name]
	if !ours {
		return
	}
	signal(n.nodesChanged)
	failed := kube.IsFailed(node)
	if failed == was {
		return
	}
	n.failed[name] = failed
	for _, w := range n.workers {
		if w.latestPod().Spec.NodeName == name {
			w.post(func(in *inbox) { in.nodeFailed = failed })
		}
	}
}

func (n *Node) keepNodesRegistered(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.nodesChanged:
		case <-retry:
		}
		if err := n.registerNodes(); err != nil {
			n.logger.Warn("could not report the nodes' status", "error", err)
			retry = time.After(retryWrite)
		}
	}
}

func (n *Node) nodeNames() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.failed))
}

// registerNodes creates the logical nodes that are missing, and reports for those that have not failed.
func (n *Node) registerNodes() error {
	var errs []error
	for _, name := range n.nodeNames() {
		if _, found := n.registry.Nodes.Get("", name); !found {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname:   name,
				corev1.LabelOSStable:   goruntime.GOOS,
				corev1.LabelArchStable: goruntime.GOARCH,
				logicalLabel:           "true",
			}}}
			n.describeNode(node)
			if _, err := n.registry.Nodes.Create(node); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		_, err := n.registry.Nodes.UpdateStatus("", name, func(node *corev1.Node) error {
			if !kube.IsFailed(node) {
				n.describeNode(node)
			}
			return nil
		})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// describeNode gives every logical node the whole machine, and keeps what others have added to the status.
func (n *Node) describeNode(node *corev1.Node) {
	status := &node.Status
	if status.Capacity == nil {
		status.Capacity = corev1.ResourceList{}
	}
	if node.Annotations[kube.KeepCapacityAnnotation] != "true" {
		maps.Copy(status.Capacity, n.machine.capacity)
	}
	status.Allocatable = status.Capacity.DeepCopy()
	status.NodeInfo = n.machine.info
	status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: addressing.Gateway.String()},
		{Type: corev1.NodeHostName, Address: node.Name},
	}
	for _, healthy := range healthyConditions {
		healthy.LastHeartbeatTime, healthy.LastTransitionTime = metav1.Now(), metav1.Now()
		i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == healthy.Type })
		if i < 0 {
			status.Conditions = append(status.Conditions, healthy)
		} else if status.Conditions[i].Status != healthy.Status {
			status.Conditions[i] = healthy
		}
	}
}

// retireNodes deletes the logical nodes of an earlier, larger cluster, and the pods bound to them.
func (n *Node) retireNodes() error {
	var errs []error
	for _, node := range n.registry.Nodes.List("") {
		if _, ours := n.failed[node.Name]; ours || node.Labels[logicalLabel] == "" {
			continue
		}
		for _, pod := range n.registry.Pods.List("") {
			if pod.Spec.NodeName == node.Name {
				errs = append(errs, n.deletePod(pod))
			}
		}
		errs = append(errs, n.registry.Nodes.Delete("", node.Name, metav1.DeleteOptions{}))
	}
	return errors.Join(errs...)
}

// deletePod removes the object of a pod that has no processes.
func (n *Node) deletePod(pod *corev1.Pod) error {
	err := n.registry.Pods.Delete(pod.Namespace, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
