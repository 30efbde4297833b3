package control_test

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/server/control"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// BenchmarkGrowth times Deployments, each with a Service, from creation until
// all are available, with durable writes and pods that are ready once bound.
// Cost is linear where the time per pod stays level.
func BenchmarkGrowth(b *testing.B) {
	for _, size := range []struct{ deployments, replicas int }{{1, 20}, {1, 200}, {1, 2000}, {200, 1}, {2000, 1}} {
		b.Run(fmt.Sprintf("%dx%d", size.deployments, size.replicas), func(b *testing.B) {
			var text strings.Builder
			for i := range size.deployments {
				name := fmt.Sprint("app-", i)
				fmt.Fprint(&text,
					workloadOf("Deployment", name, fmt.Sprintf("replicas: %d,", size.replicas), ""), "---\n")
				fmt.Fprint(&text, strings.ReplaceAll(fmt.Sprintf(webService, ""), "web", name), "\n---")
			}
			set, err := manifest.Read([]string{"-"}, strings.NewReader(text.String()))
			testkit.Must(b, err)
			for range b.N {
				b.StopTimer()
				rollOut(b, set.Documents, size.deployments)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size.deployments*size.replicas), "µs/pod")
		})
	}
}

func rollOut(b *testing.B, documents []manifest.Document, deployments int) {
	reg, err := registry.Open(filepath.Join(b.TempDir(), "store"), slog.Default())
	testkit.Must(b, err)
	defer reg.Close()
	_, err = reg.Nodes.Create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node"},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000")}},
	})
	testkit.Must(b, err)
	defer background(func(ctx context.Context) { _ = control.Run(ctx, control.Config{Registry: reg}) })()
	starter := loop.New(slog.Default(), func(pod *corev1.Pod) error {
		return workload.UpdateStatus(reg.Pods, pod, func(pod *corev1.Pod) { running(pod); readiness(true)(pod) })
	})
	defer background(starter.Run)()
	reg.Pods.OnChange(func(_, pod *corev1.Pod) {
		if pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending {
			starter.Add(pod)
		}
	})
	var unavailable sync.WaitGroup
	unavailable.Add(deployments)
	reg.Deployments.OnChange(func(old, now *appsv1.Deployment) {
		wanted := *now.Spec.Replicas
		if now.Status.AvailableReplicas == wanted && old.Status.AvailableReplicas != wanted {
			unavailable.Done()
		}
	})

	b.StartTimer()
	defer b.StopTimer()
	err = loop.Each(documents, func(document manifest.Document) error {
		object := document.Object.DeepCopyObject().(kube.Object)
		object.SetNamespace(ns)
		_, err := reg.Create(reg.KindFor(object.GetObjectKind().GroupVersionKind().GroupKind()),
			object, registry.WriteOptions{})
		return err
	})
	testkit.Must(b, err)
	unavailable.Wait()
}
