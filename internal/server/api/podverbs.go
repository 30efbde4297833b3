package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	strictjson "sigs.k8s.io/json"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

var (
	evictionKind = kindOf[policyv1.Eviction](policyv1.SchemeGroupVersion, "", true)
	bindingKind  = kindOf[corev1.Binding](corev1.SchemeGroupVersion, "", true)
)

func addPodEndpoints(endpoints map[string]*endpoint) {
	// These take no object, so discovery needs only a name.
	named := func(kind string) *kube.Kind {
		return &kube.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind(kind)}
	}
	endpoints["log"] = &endpoint{body: named("Pod"), verbs: map[string]handler{"get": longRunning((*Server).logs)}}
	endpoints["exec"] = &endpoint{body: named("PodExecOptions"), verbs: connecting((*Server).exec)}
	endpoints["attach"] = &endpoint{body: named("PodAttachOptions"), verbs: connecting((*Server).attach)}
	endpoints["portforward"] = &endpoint{body: named("PodPortForwardOptions"), verbs: connecting((*Server).portForward)}
	endpoints["timeline"] = &endpoint{body: named("PodTimeline"), verbs: map[string]handler{"get": (*Server).timeline}}
	endpoints["faults"] = &endpoint{body: named("PodFaults"), verbs: map[string]handler{"update": (*Server).setFaults}}
	endpoints["eviction"] = &endpoint{body: evictionKind, verbs: map[string]handler{"create": (*Server).evict}}
	endpoints["binding"] = &endpoint{body: bindingKind, verbs: map[string]handler{"create": (*Server).bind}}
}

func (s *Server) pod(c *call) (*corev1.Pod, error) {
	pod, found := s.registry.Pods.Get(c.namespace, c.name)
	if !found {
		return nil, apierrors.NewNotFound(c.resource.Resource(), c.name)
	}
	return pod, nil
}

func (s *Server) scheduledPod(c *call) (*corev1.Pod, error) {
	pod, err := s.pod(c)
	if err == nil && pod.Spec.NodeName == "" {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
	}
	return pod, err
}

// evict answers as PDB-5 says.
func (s *Server) evict(c *call) error {
	dryRun, err := c.dryRun()
	if err != nil {
		return err
	}
	sent, err := c.readObject()
	if err != nil {
		return err
	}
	eviction := sent.(*policyv1.Eviction)
	if dryRun {
		if eviction.DeleteOptions == nil {
			eviction.DeleteOptions = new(metav1.DeleteOptions)
		}
		eviction.DeleteOptions.DryRun = []string{metav1.DryRunAll}
	}
	if err := s.registry.Evict(eviction); err != nil {
		return err
	}
	return c.succeed(http.StatusCreated, nil)
}

func (s *Server) bind(c *call) error {
	dryRun, err := c.dryRun()
	if err != nil {
		return err
	}
	sent, err := c.readObject()
	if err != nil {
		return err
	}
	pod, err := s.pod(c)
	if err != nil {
		return err
	}
	target := sent.(*corev1.Binding).Target
	switch {
	case target.Name == "" || cmp.Or(target.Kind, "Node") != "Node":
		return apierrors.NewBadRequest("the target of a binding must name a Node")
	case sent.GetUID() != "" && sent.GetUID() != pod.UID:
		return apierrors.NewConflict(c.resource.Resource(), c.name,
			errors.New("the binding is for another pod of this name"))
	case !dryRun:
		if err := s.registry.Bind(c.namespace, c.name, target.Name); err != nil {
			return err
		}
	}
	return c.succeed(http.StatusCreated, nil)
}

func (s *Server) timeline(c *call) error {
	uid := types.UID(c.query.Get("uid"))
	pod, exists := s.registry.Pods.Get(c.namespace, c.name)
	if exists && uid == "" {
		uid = pod.UID
	}
	story, found := s.config.Timelines.Timeline(c.namespace, c.name, uid)
	if !found {
		if !exists || uid != pod.UID {
			return apierrors.NewNotFound(c.resource.Resource(), c.name)
		}
		story = timeline.Pod{
			PodRef: timeline.PodRef{Namespace: c.namespace, Name: c.name, UID: uid}, Records: []timeline.Record{},
		}
	}
	return c.sendJSON(http.StatusOK, story)
}

func (s *Server) setFaults(c *call) error {
	dryRun, err := c.dryRun()
	if err != nil {
		return err
	}
	body, _, err := c.readBody()
	if err != nil {
		return err
	}
	var faults timeline.Faults
	stray, err := strictjson.UnmarshalStrict(body, &faults)
	if err = errors.Join(append(stray, err)...); err == nil && faults.MilliCPU < 0 {
		err = errors.New("milliCPU is negative")
	}
	if err != nil {
		return apierrors.NewBadRequest(
			fmt.Sprintf(`the body must be JSON such as {"frozen": true, "milliCPU": 100}: %v`, err))
	}
	pod, err := s.scheduledPod(c)
	if err == nil && !dryRun {
		err = s.config.Pods.SetFaults(c.request.Context(), pod, faults)
	}
	if err != nil {
		return orBadRequest(err)
	}
	return c.sendJSON(http.StatusOK, faults)
}
