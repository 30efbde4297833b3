package loadpod

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// plan is a pod that the cluster has admitted in a dry run.
type plan struct {
	client kubernetes.Interface
	Options
	agents agents
	pod    *corev1.Pod
	notes  []string

	crowdedQuota string
}

func newPlan(ctx context.Context, client kubernetes.Interface, options Options) (_ *plan, err error) {
	p := &plan{client: client, Options: options, pod: manifest(options.Target.Namespace, options.Image)}
	p.agents, err = findAgents(options.Binary)
	if err != nil {
		return nil, err
	}
	follow(p.pod, options.Target.Template, p.agents.only())
	budget, err := readBudget(ctx, client, p.pod.Namespace)
	if err != nil {
		return nil, err
	}
	p.pod.Spec.Containers[0].Resources = budget.resources(options.Target.Template)
	p.pod, err = options.Patch.apply(p.pod)
	if err != nil {
		return nil, err
	}
	if err := p.chooseLabels(ctx); err != nil {
		return nil, err
	}
	admitted, err := p.chooseUser(ctx)
	if err != nil {
		return nil, fmt.Errorf("the cluster would refuse the pod that sends the load: %w; --load-patch changes the pod",
			err)
	}
	p.crowdedQuota = budget.crowdedOut(admitted, options.Target.Template)
	if p.crowdedQuota != "" {
		p.note("Beside the temporary pod, %s has no room for one more pod of %s, so a rollout may stall.",
			p.crowdedQuota, options.Target.Ref)
	}
	if sidecar := p.injected(admitted); sidecar != "" {
		p.note("The cluster adds the sidecar %s to the temporary pod. A mesh may repeat a failed request, so the "+
			"verdict holds only for callers inside it; --via ingress or --url tests the way in from outside.", sidecar)
	}
	return p, nil
}

func (p *plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

// aboutUser matches the refusals of OpenShift and of the usual policies on user ids.
var aboutUser = regexp.MustCompile(`(?i)runAsUser|run-as-user|allowed.?user|user.?id|\buid\b`)

// chooseUser tries nobody, the target's user, and then none, which leaves the choice to OpenShift.
// It returns the pod as the cluster would store it.
func (p *plan) chooseUser(ctx context.Context) (*corev1.Pod, error) {
	container := loadContainer(p.pod)
	if userOf(&p.pod.Spec, container) != nil {
		return p.dryRun(ctx)
	}
	users := []*int64{new(int64(nobody))}
	target := &p.Target.Template.Spec
	if user := userOf(target, &target.Containers[0]); user != nil && *user != 0 {
		users = append(users, user)
	}
	var refusal error
	for _, user := range append(users, nil) {
		container.SecurityContext.RunAsUser = user
		admitted, err := p.dryRun(ctx)
		refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
		if !refused || !aboutUser.MatchString(err.Error()) {
			return admitted, err
		}
		if refusal == nil {
			refusal = err
		}
	}
	return nil, refusal
}

func (p *plan) dryRun(ctx context.Context) (*corev1.Pod, error) {
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	return p.client.CoreV1().Pods(p.pod.Namespace).Create(ctx, p.pod, options)
}

func userOf(spec *corev1.PodSpec, container *corev1.Container) *int64 {
	if container.SecurityContext != nil && container.SecurityContext.RunAsUser != nil {
		return container.SecurityContext.RunAsUser
	}
	if spec.SecurityContext != nil {
		return spec.SecurityContext.RunAsUser
	}
	return nil
}

// loadContainer returns nil if a patch has removed it.
func loadContainer(pod *corev1.Pod) *corev1.Container {
	at := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == containerName })
	if at < 0 {
		return nil
	}
	return &pod.Spec.Containers[at]
}

// injected names a container that the cluster has added and that keeps running, or returns "".
func (p *plan) injected(admitted *corev1.Pod) string {
	asked := slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers)
	natives := slices.DeleteFunc(slices.Clone(admitted.Spec.InitContainers),
		func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, container := range slices.Concat(natives, admitted.Spec.Containers) {
		if !slices.ContainsFunc(asked, func(c corev1.Container) bool { return c.Name == container.Name }) {
			return container.Name
		}
	}
	return ""
}
