package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

const (
	// hookTimeout is Helm's default.
	hookTimeout     = 5 * time.Minute
	hookInterval    = 100 * time.Millisecond
	explainInterval = 500 * time.Millisecond
)

func samePhase(a, b *manifest.Hook) bool { return a != nil && b != nil && a.Post == b.Post }

// finishHook waits for a hook that runs, and deletes a failed one that asks for that.
func (c *client) finishHook(ctx context.Context, t target, options Options) error {
	if t.kind.Kind != "Job" && t.kind.Kind != "Pod" {
		return nil
	}
	name := t.kind.Kind + "/" + t.Object.GetName()
	options.Waiting("waiting for the hook " + name)
	var failure, explanation string
	var explained time.Time
	err := wait.PollUntilContextTimeout(ctx, hookInterval, hookTimeout,
		true, func(ctx context.Context) (done bool, err error) {
			done, failure, err = c.hookOutcome(ctx, t)
			// A Job that restarts its container in place deletes the pod when it fails, so the log is read early too.
			due := failure != "" || time.Since(explained) > explainInterval
			if options.Explain != nil && due {
				explanation = cmp.Or(options.Explain(ctx, t.kind.Kind, t.namespace, t.Object.GetName()), explanation)
				explained = time.Now()
			}
			return done, err
		})
	see := func(command string) string {
		if options.Explain != nil {
			return explanation
		}
		return fmt.Sprintf("; see `kubectl %s -n %s %s`", command, t.namespace, name)
	}
	switch {
	case wait.Interrupted(err) && ctx.Err() == nil:
		return fmt.Errorf("the hook did not finish in %s%s", hookTimeout, see("describe"))
	case err != nil && explanation != "":
		return fmt.Errorf("the hook did not finish (%w)%s", err, explanation)
	case err != nil:
		return err
	case failure != "":
		err = fmt.Errorf("the hook failed (%s)%s", failure, see("logs"))
	}
	if err != nil && t.Hook.DeleteOnFailure {
		return errors.Join(err, c.remove(ctx, t))
	}
	return err
}

func (c *client) hookOutcome(ctx context.Context, t target) (done bool, failure string, err error) {
	if t.kind.Kind == "Pod" {
		pod, err := c.typed.CoreV1().Pods(t.namespace).Get(ctx, t.Object.GetName(), metav1.GetOptions{})
		if err == nil && pod.Status.Phase == corev1.PodFailed {
			return true, "the pod failed", nil
		}
		return err == nil && pod.Status.Phase == corev1.PodSucceeded, "", err
	}
	job, err := c.typed.BatchV1().Jobs(t.namespace).Get(ctx, t.Object.GetName(), metav1.GetOptions{})
	if err != nil {
		return false, "", err
	}
	for _, condition := range job.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && condition.Type == batchv1.JobFailed {
			return true, condition.Reason, nil
		}
	}
	return job.Status.CompletionTime != nil, "", nil
}

func (c *client) removeAll(ctx context.Context, targets []target) error {
	for _, t := range targets {
		if err := c.remove(ctx, t); err != nil {
			return fmt.Errorf("%s: %w", t.Where(), err)
		}
	}
	return nil
}

// remove deletes an object with its dependents, and waits until it is gone.
func (c *client) remove(ctx context.Context, t target) error {
	if t.Object.GetName() == "" {
		return nil
	}
	err := c.request(http.MethodDelete, t).Param("propagationPolicy",
		string(metav1.DeletePropagationBackground)).Do(ctx).Error()
	if err == nil {
		err = wait.PollUntilContextTimeout(ctx, hookInterval,
			hookTimeout, true, func(ctx context.Context) (bool, error) {
				return false, c.request(http.MethodGet, t).Do(ctx).Error()
			})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
