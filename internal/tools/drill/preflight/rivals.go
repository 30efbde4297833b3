package preflight

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Use is what a drill does to a workload. The zero value only needs it to stay as it is.
type Use struct{ Edits, ScalesToZero bool }

// Rivals names the controllers that may change a workload under a drill, each with the way to hold it back.
// What it may not read, it takes at its worst.
func Rivals(ctx context.Context, client kubernetes.Interface, w *workload.Workload, use Use) []string {
	found := autoscalers(ctx, client, w, use)
	if use.Edits {
		found = append(found,
			argoCD(ctx, client, w), fluxKustomization(w), fluxHelmRelease(ctx, client, w), operator(w))
	}
	return slices.DeleteFunc(found, func(warning string) bool { return warning == "" })
}

// getCustom reports whether it could read a custom resource, or a list of them.
func getCustom(ctx context.Context, client kubernetes.Interface, into any, path ...string) bool {
	text, err := client.CoreV1().RESTClient().Get().AbsPath(append([]string{"/apis"}, path...)...).
		SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	return err == nil && json.Unmarshal(text, into) == nil
}

func managedBy(w *workload.Workload, manager string) bool {
	return slices.ContainsFunc(w.Object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager
	})
}

type application struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		SyncPolicy struct {
			Automated struct {
				SelfHeal bool
				Enabled  *bool
			}
		}
	}
	Status struct{ Resources []workload.Ref }
}

func argoCD(ctx context.Context, client kubernetes.Interface, w *workload.Workload) string {
	_, tracked := w.Object.GetAnnotations()["argocd.argoproj.io/tracking-id"]
	_, labelled := w.Object.GetLabels()["argocd.argoproj.io/instance"]
	if !tracked && !labelled && !managedBy(w, "argocd-controller") {
		return ""
	}
	var applications struct{ Items []application }
	getCustom(ctx, client, &applications, "argoproj.io/v1alpha1/applications")
	for _, app := range applications.Items {
		hasIt := slices.ContainsFunc(app.Status.Resources, func(r workload.Ref) bool {
			return strings.EqualFold(r.Kind, w.Kind) && r.Namespace == w.Namespace && r.Name == w.Name
		})
		automated := app.Spec.SyncPolicy.Automated
		switch {
		case !hasIt:
		case automated.SelfHeal && ptr.Deref(automated.Enabled, true):
			return fmt.Sprintf("Argo CD's Application %s heals %s, and will revert a change to any field that is in "+
				"Git; turn its selfHeal off for the drill", app.Metadata.Name, w.Ref)
		default:
			return ""
		}
	}
	return fmt.Sprintf("Argo CD manages %s, and drill cannot see its Application; if that has selfHeal on, "+
		"it will revert a change to any field that is in Git", w.Ref)
}

func fluxKustomization(w *workload.Workload) string {
	const group = "kustomize.toolkit.fluxcd.io"
	labels := w.Object.GetLabels()
	name := labels[group+"/name"]
	if name == "" || w.Object.GetAnnotations()[group+"/reconcile"] == "disabled" {
		return ""
	}
	return fmt.Sprintf("Flux's Kustomization %s applies %s at each interval, and will then revert a change to any "+
		"field that is in Git, unless it is suspended (flux suspend kustomization %[1]s -n %[3]s)",
		name, w.Ref, labels[group+"/namespace"])
}

func fluxHelmRelease(ctx context.Context, client kubernetes.Interface, w *workload.Workload) string {
	const group = "helm.toolkit.fluxcd.io"
	name, namespace := w.Object.GetLabels()[group+"/name"], w.Object.GetLabels()[group+"/namespace"]
	if name == "" {
		return ""
	}
	var release struct {
		Spec struct {
			Suspend        bool
			DriftDetection struct{ Mode string }
		}
	}
	known := getCustom(ctx, client, &release, group, "v2/namespaces", namespace, "helmreleases", name)
	corrects := release.Spec.DriftDetection.Mode == "enabled" && !release.Spec.Suspend
	if known && !corrects {
		return ""
	}
	return fmt.Sprintf("Flux's HelmRelease %s manages %s, and with drift detection on it will revert a change to "+
		"any field of the chart, unless it is suspended (flux suspend helmrelease %[1]s -n %[3]s)",
		name, w.Ref, namespace)
}

func operator(w *workload.Workload) string {
	owners := w.Object.GetOwnerReferences()
	if len(owners) == 0 {
		return ""
	}
	owner := cmp.Or(metav1.GetControllerOf(w.Object), &owners[0])
	return fmt.Sprintf("%s/%s owns %s, and its operator is likely to revert any change; pause it for the drill",
		owner.Kind, owner.Name, w.Ref)
}

func autoscalers(ctx context.Context, client kubernetes.Interface, w *workload.Workload, use Use) (found []string) {
	list, err := client.AutoscalingV2().HorizontalPodAutoscalers(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return []string{scaledUnseen(w)}
	}
	for i := range list.Items {
		scaler := &list.Items[i]
		if target := scaler.Spec.ScaleTargetRef; strings.EqualFold(target.Kind, w.Kind) && target.Name == w.Name {
			found = append(found, autoscaler(scaler, w, use))
		}
	}
	return found
}

func autoscaler(scaler *autoscalingv2.HorizontalPodAutoscaler, w *workload.Workload, use Use) string {
	// KEDA makes an autoscaler for each ScaledObject, and itself scales up from zero.
	if owner := metav1.GetControllerOf(scaler); owner != nil && owner.Kind == "ScaledObject" {
		return fmt.Sprintf("KEDA's ScaledObject %s may scale %s, also up from zero; "+
			"annotate it with autoscaling.keda.sh/paused=true for the drill", owner.Name, w.Ref)
	}
	fixed := ptr.Deref(scaler.Spec.MinReplicas, 1) == scaler.Spec.MaxReplicas
	if use.ScalesToZero || fixed {
		return "" // it leaves a workload with no replicas alone
	}
	return fmt.Sprintf("HorizontalPodAutoscaler %s may scale %s under the load; "+
		"give it equal minReplicas and maxReplicas for the drill", scaler.Name, w.Ref)
}

// scaledUnseen goes by who last scaled a workload, where its autoscalers cannot be read.
func scaledUnseen(w *workload.Workload) string {
	for _, entry := range w.Object.GetManagedFields() {
		isAutoscaler := entry.Manager == "kube-controller-manager" || strings.HasPrefix(entry.Manager, "keda")
		if isAutoscaler && entry.Subresource == "scale" {
			return fmt.Sprintf("an autoscaler (%s) has scaled %s before, and may do so again", entry.Manager, w.Ref)
		}
	}
	return ""
}
