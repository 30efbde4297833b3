package node

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
	"github.com/evenkeel-project/evenkeel/internal/server/node/volumes"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// GuardAnnotation, set to "true" on a workload or its template, turns the restart guard on.
const GuardAnnotation = "evenkeel/restart-guard"

// Config is what a Node works with.
type Config struct {
	Registry Registry
	Runtime  runtime.Runtime
	// Images is needed only by containers of kind OCI.
	Images Images
	Tokens volumes.Tokens
	// Traffic, Timeline, Metrics and Logger may be nil.
	Traffic  Traffic
	Timeline timeline.Recorder
	Metrics  prometheus.Registerer
	Logger   *slog.Logger
	// Admit, if set, returns once the NetworkPolicies hold for a pod at its new address. No container starts before.
	Admit func(*corev1.Pod, netip.Addr) error

	// DataDir is the cluster's data directory; the node uses DataDir/node.
	DataDir string
	// NoMounts keeps on disk what belongs on tmpfs, for a node that has no mount namespace of its own.
	NoMounts bool
	// Nodes is the number of logical nodes, node-1 to node-N; at least one.
	Nodes int
	// DefaultRuntime runs the pods that name no RuntimeClass; OCI if empty.
	DefaultRuntime runtime.Kind
	// Local maps images to the host programs that stand in for their entrypoints, or to "".
	// A name without a tag covers every tag.
	Local map[string]string
	// PreloadedImages are taken from the local store whatever the pull policy.
	PreloadedImages []string
	// HostResolver is the path of the resolv.conf whose search domains pods get too, or is empty.
	HostResolver string
}

// Images is the image store.
type Images interface {
	Get(ref string) (image.Image, bool, error)
	Pull(
		ctx context.Context, ref string, credentials []image.Credential, progress func(image.Progress),
	) (image.Image, error)
}

// Traffic moves connections off a pod that is about to stop. Under --traffic kubernetes it does nothing.
type Traffic interface {
	// Withdraw takes the pod's routes now, unless it is the last one serving.
	Withdraw(types.UID)
	// Drain takes any route that is left, and returns when nothing is in flight or ctx ends.
	Drain(context.Context, types.UID)
	// Restore lets the pod's routes follow its readiness again.
	Restore(types.UID)
	// DelayAnswers holds back the pod's answers, in either mode. Zero ends that.
	DelayAnswers(types.UID, time.Duration)
	// OverrideReadiness routes by ready while the pod's status cannot be written. nil ends that.
	OverrideReadiness(pod types.UID, ready *bool)
}

// Registry is as much of a control plane as the node needs.
type Registry struct {
	Pods       Writable[*corev1.Pod]
	Nodes      Writable[*corev1.Node]
	ConfigMaps Watchable[*corev1.ConfigMap]
	Secrets    Watchable[*corev1.Secret]
	Claims     Watchable[*corev1.PersistentVolumeClaim]
	Volumes    env.Getter[*corev1.PersistentVolume]
	Services   env.Lister[*corev1.Service]

	// The restart guard looks for its annotation on these.
	ReplicaSets  env.Getter[*appsv1.ReplicaSet]
	Deployments  env.Getter[*appsv1.Deployment]
	StatefulSets env.Getter[*appsv1.StatefulSet]
	DaemonSets   env.Getter[*appsv1.DaemonSet]

	// Event records an event without blocking. fieldPath may be empty.
	Event func(about *corev1.Pod, fieldPath, eventType, reason, message string)
}

// Watchable is a kind that the node follows. OnChange replays what exists, and its handler must not block.
type Watchable[T any] interface {
	env.Lister[T]
	OnChange(func(old, new T)) (cancel func())
}

// Writable is a kind that the node also writes.
type Writable[T any] interface {
	Watchable[T]
	Create(T) (T, error)
	UpdateStatus(namespace, name string, change func(T) error) (T, error)
	Delete(namespace, name string, options metav1.DeleteOptions) error
}

// InProcess connects a node to the registry of its own process.
func InProcess(r *registry.Registry) Registry {
	recorder := r.Recorder("kubelet") // EVENT-1
	return Registry{
		Pods:        r.Pods,
		Nodes:       r.Nodes,
		ConfigMaps:  r.ConfigMaps,
		Secrets:     r.Secrets,
		Claims:      r.PersistentVolumeClaims,
		Volumes:     r.PersistentVolumes,
		Services:    r.Services,
		ReplicaSets: r.ReplicaSets, Deployments: r.Deployments, StatefulSets: r.StatefulSets, DaemonSets: r.DaemonSets,
		Event: func(about *corev1.Pod, fieldPath, eventType, reason, message string) {
			recorder.OnHost(about.Spec.NodeName).FieldEvent(about, fieldPath, eventType, reason, message)
		},
	}
}
