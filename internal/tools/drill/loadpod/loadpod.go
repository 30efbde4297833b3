// Package loadpod sends load from a temporary pod, for a Service that cannot be reached from outside.
//
// No image of evenkeel's is needed: the pod runs any image that has a shell, and
// an agent is copied into it over exec. The load then never crosses the API server.
package loadpod

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/restore"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Options describe the pod.
type Options struct {
	// Target is the workload that gets the load. The pod goes into its namespace.
	Target *workload.Workload
	// Port is the target's, if the pod should take labels that the NetworkPolicies admit to it.
	Port  *corev1.ContainerPort
	Image string
	// Binary is a Linux build of the agent or of evenkeel. With none, one is looked for.
	Binary string
	Patch  Patch
	// Wait limits the pod's start, and then the copying of the agent.
	Wait time.Duration
	// Step reports progress.
	Step func(string)
}

// Pod is a running source of load.
type Pod struct {
	*load.Remote
	// Notes are what the user should know of the pod.
	Notes []string
	// CrowdedQuota names a quota in which the pod takes the room of the target's next pod, if there is one.
	CrowdedQuota string

	config          *rest.Config
	client          kubernetes.Interface
	namespace, name string
	hangUp          context.CancelFunc
	release         func()
}

// DryRun finds out whether Start would have an agent, and whether the cluster would admit the pod.
// It returns the notes that the pod would have.
func DryRun(ctx context.Context, client kubernetes.Interface, options Options) (notes []string, _ error) {
	planned, err := newPlan(ctx, client, options)
	if err != nil {
		return nil, err
	}
	return planned.notes, nil
}

// Start creates the pod and attaches to an agent in it. The caller must Close it.
func Start(ctx context.Context, config *rest.Config, client kubernetes.Interface, options Options) (*Pod, error) {
	planned, err := newPlan(ctx, client, options)
	if err != nil {
		return nil, err
	}
	p := &Pod{
		Notes: planned.notes, CrowdedQuota: planned.crowdedQuota, config: config, client: client,
		namespace: planned.pod.Namespace, name: planned.pod.Name, hangUp: func() {},
	}
	p.release = restore.HoldPod(client, p.namespace, p.name)
	if err := p.start(ctx, planned, options); err != nil {
		cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		return nil, errors.Join(fmt.Errorf("the pod that sends the load: %w", err), p.Close(cleanUp))
	}
	return p, nil
}

func (p *Pod) start(ctx context.Context, planned *plan, options Options) error {
	if _, err := p.client.CoreV1().Pods(p.namespace).Create(ctx, planned.pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := p.awaitRunning(ctx, planned.agents, options); err != nil {
		return err
	}
	copying, cancel := context.WithTimeout(ctx, options.Wait)
	defer cancel()
	err := p.send(copying, planned.agents, options)
	if err != nil && errors.Is(copying.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the agent was not copied into it in %s; allow more with --wait", options.Wait)
	}
	if err != nil {
		return err
	}
	return p.attach(ctx)
}

// Close deletes the pod.
func (p *Pod) Close(ctx context.Context) error {
	if p.Remote != nil {
		_ = p.Remote.Close() // the pod goes in any case
	}
	p.hangUp()
	p.release()
	err := p.client.CoreV1().Pods(p.namespace).Delete(ctx, p.name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete pod %s: %w", p.name, err)
	}
	return nil
}
