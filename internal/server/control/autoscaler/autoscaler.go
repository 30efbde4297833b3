// Package autoscaler resizes workloads from their measured CPU and memory.
// metric.go and behavior.go do the arithmetic.
package autoscaler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const period = 15 * time.Second

type controller struct {
	reg    *registry.Registry
	events registry.Recorder
	usage  Usage
	queue  *loop.Queue[loop.Key]

	mu        sync.Mutex
	histories map[loop.Key]*history
}

// review is one pass over an autoscaler. It works on a copy, whose status it fills in.
type review struct {
	*autoscalingv2.HorizontalPodAutoscaler
	now time.Time
}

// Run looks after HorizontalPodAutoscalers until ctx ends. With a nil usage nothing is ever measured.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger, usage Usage) {
	if usage == nil {
		usage = func(*corev1.Pod) (none metricsv1beta1.PodMetrics, ok bool) { return none, false }
	}
	c := &controller{
		reg: reg, events: reg.Recorder("horizontal-pod-autoscaler"), usage: usage, histories: map[loop.Key]*history{},
	}
	c.queue = loop.New(log, c.sync)
	defer reg.Autoscalers.OnChange(func(old, now *autoscalingv2.HorizontalPodAutoscaler) {
		if old == nil || now == nil || !equality.Semantic.DeepEqual(old.Spec, now.Spec) {
			c.queue.Add(loop.KeyOf(cmp.Or(now, old)))
		}
	})()
	c.queue.Run(ctx)
}

func (c *controller) sync(key loop.Key) error {
	stored, ok := c.reg.Autoscalers.Get(key.Namespace, key.Name)
	if !ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.histories, key)
		return nil
	}
	r := review{stored.DeepCopy(), time.Now()}
	c.queue.AddAt(key, r.now.Add(period))
	c.review(r)
	return workload.UpdateStatus(c.reg.Autoscalers, stored, func(a *autoscalingv2.HorizontalPodAutoscaler) {
		a.Status = r.Status
	})
}

func (c *controller) review(r review) {
	kind, scale, err := c.target(r)
	if err != nil {
		c.fail(r, autoscalingv2.AbleToScale, "FailedGetScale",
			"the HPA controller was unable to get the target's current scale: ", err)
		return
	}
	r.set(autoscalingv2.AbleToScale, true, "SucceededGetScale",
		"the HPA controller was able to get the target's current scale")
	current := scale.Spec.Replicas
	past := c.historyOf(r, current)
	r.Status.CurrentReplicas, r.Status.CurrentMetrics = current, nil

	var wanted int32
	var why string
	switch fewest := ptr.Deref(r.Spec.MinReplicas, 1); { // HPA-5
	case current == 0:
		r.set(autoscalingv2.ScalingActive, false, "ScalingDisabled",
			"scaling is disabled since the replica count of the target is zero")
	case current > r.Spec.MaxReplicas:
		wanted, why = r.Spec.MaxReplicas, "Current number of replicas above Spec.MaxReplicas"
	case current < fewest:
		wanted, why = fewest, "Current number of replicas below Spec.MinReplicas"
	default:
		proposal, by, ok := c.propose(r, scale)
		if !ok {
			return
		}
		wanted, why = r.applyBehavior(past, current, proposal), by+" above target"
		if wanted < current {
			why = "All metrics below target"
		}
	}
	r.Status.DesiredReplicas = wanted
	if wanted == current {
		return
	}

	_, err = c.reg.UpdateScale(kind, r.Namespace, scale.Name, func(latest *autoscalingv1.Scale) error {
		if latest.Spec.Replicas != current {
			return fmt.Errorf("the target was scaled to %d meanwhile", latest.Spec.Replicas)
		}
		latest.Spec.Replicas = wanted
		return nil
	}, registry.WriteOptions{})
	if err != nil {
		r.set(autoscalingv2.AbleToScale, false,
			"FailedUpdateScale", "the HPA controller was unable to update the target scale: "+err.Error())
		c.events.Event(r.HorizontalPodAutoscaler, corev1.EventTypeWarning,
			"FailedRescale", fmt.Sprintf("New size: %d; reason: %s; error: %v", wanted, why, err))
		return
	}
	past.changes = append(within(past.changes, r.now, memorySpan), timed{r.now, wanted - current})
	r.Status.LastScaleTime = &metav1.Time{Time: r.now}
	r.set(autoscalingv2.AbleToScale, true,
		"SucceededRescale", fmt.Sprintf("the HPA controller was able to update the target scale to %d", wanted))
	c.events.Event(r.HorizontalPodAutoscaler, corev1.EventTypeNormal,
		"SuccessfulRescale", fmt.Sprintf("New size: %d; reason: %s", wanted, why))
}

func (c *controller) target(r review) (*kube.Kind, *autoscalingv1.Scale, error) {
	ref := r.Spec.ScaleTargetRef
	name := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	kind := c.reg.KindFor(name)
	if kind == nil {
		return nil, nil, fmt.Errorf("no matches for kind %q in group %q", name.Kind, name.Group)
	}
	scale, err := c.reg.Scale(kind, r.Namespace, ref.Name)
	return kind, scale, err
}

func (c *controller) historyOf(r review, current int32) *history {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := loop.KeyOf(r)
	if m := c.histories[key]; m == nil || m.autoscaler != r.UID {
		c.histories[key] = &history{autoscaler: r.UID, recommendations: []timed{{r.now, current}}}
	}
	return c.histories[key]
}

// propose returns the highest count that a metric asks for, and that metric.
// While any metric is unknown, the others may raise the count but not lower it.
func (c *controller) propose(r review, scale *autoscalingv1.Scale) (proposal int32, by string, ok bool) {
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil {
		c.fail(r, autoscalingv2.ScalingActive, "InvalidSelector",
			"couldn't convert selector into a corresponding internal selector object: ", err)
		return 0, "", false
	}
	pods := c.reg.Pods.Select(r.Namespace, selector)
	r.Status.CurrentMetrics = make([]autoscalingv2.MetricStatus, len(r.Spec.Metrics))
	var failure error
	var failureReason string
	for i, spec := range r.Spec.Metrics {
		var found podSamples
		m, err := metricOf(spec)
		if err == nil {
			if found, err = m.sample(pods, c.usage, r.now); err != nil {
				err = fmt.Errorf("failed to get %s utilization: %w", m.resource, err)
			}
		}
		if err != nil {
			reason := "FailedGet" + string(spec.Type) + "Metric"
			c.events.Event(r.HorizontalPodAutoscaler, corev1.EventTypeWarning, reason, err.Error())
			failure, failureReason = cmp.Or(failure, err), cmp.Or(failureReason, reason)
			continue
		}
		r.Status.CurrentMetrics[i] = m.status(found)
		if count := m.replicas(found, scale.Spec.Replicas, toleranceOf(&r.Spec)); by == "" || count > proposal {
			proposal, by = count, m.String()
		}
	}
	if failure != nil && proposal < scale.Spec.Replicas {
		r.set(autoscalingv2.ScalingActive, false, failureReason,
			"the HPA was unable to compute the replica count: "+failure.Error())
		return 0, "", false
	}
	r.set(autoscalingv2.ScalingActive, true,
		"ValidMetricFound", "the HPA was able to successfully calculate a replica count from "+by)
	return proposal, by, by != ""
}

// applyBehavior applies the windows and limits to a proposal, and reports which of them changed it.
func (r review) applyBehavior(past *history, current, proposal int32) int32 {
	stable := past.stabilize(&r.Spec, current, proposal, r.now)
	switch {
	case stable > proposal:
		r.set(autoscalingv2.AbleToScale, true, "ScaleDownStabilized",
			"recent recommendations were higher than current one, applying the highest recent recommendation")
	case stable < proposal:
		r.set(autoscalingv2.AbleToScale, true, "ScaleUpStabilized",
			"recent recommendations were lower than current one, applying the lowest recent recommendation")
	default:
		r.set(autoscalingv2.AbleToScale, true, "ReadyForNewScale", "recommended size matches current size")
	}
	count, reason, message := past.limit(&r.Spec, current, stable, r.now)
	r.set(autoscalingv2.ScalingLimited, reason != "", cmp.Or(reason, "DesiredWithinRange"),
		cmp.Or(message, "the desired count is within the acceptable range"))
	return count
}

func (c *controller) fail(
	r review, kind autoscalingv2.HorizontalPodAutoscalerConditionType, reason, opening string, err error,
) {
	r.set(kind, false, reason, opening+err.Error())
	c.events.Event(r.HorizontalPodAutoscaler, corev1.EventTypeWarning, reason, err.Error())
}

func (r review) set(kind autoscalingv2.HorizontalPodAutoscalerConditionType, holds bool, reason, message string) {
	i := slices.IndexFunc(r.Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool {
		return c.Type == kind
	})
	if i < 0 {
		i = len(r.Status.Conditions)
		r.Status.Conditions = append(r.Status.Conditions, autoscalingv2.HorizontalPodAutoscalerCondition{Type: kind})
	}
	condition, status := &r.Status.Conditions[i], corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	if condition.Status != status {
		condition.Status, condition.LastTransitionTime = status, metav1.NewTime(r.now)
	}
	condition.Reason, condition.Message = reason, message
}
