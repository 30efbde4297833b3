package api

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// usageResources is the metrics API, which `kubectl top` reads.
func usageResources() []*resource {
	verbs := map[string]handler{"get": (*Server).getUsage, "list": (*Server).listUsage}
	return []*resource{
		computed(kindOf[metricsv1beta1.NodeMetrics](metricsv1beta1.SchemeGroupVersion, "nodes", false), verbs),
		computed(kindOf[metricsv1beta1.PodMetrics](metricsv1beta1.SchemeGroupVersion, "pods", true), verbs),
	}
}

// measuredKind is the kind whose usage the call asks for.
func (s *Server) measuredKind(c *call) *kube.Kind {
	return s.registry.Lookup(schema.GroupVersionResource{Version: "v1", Resource: c.resource.Plural})
}

func (s *Server) getUsage(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	subject, err := s.registry.Get(s.measuredKind(c), c.namespace, c.name)
	if err != nil {
		return err
	}
	usage, measured := s.usageOf(c, subject)
	if !measured {
		return apierrors.NewNotFound(c.resource.Resource(), c.name)
	}
	return c.send(http.StatusOK, s.present(c, usage, f), f)
}

func (s *Server) listUsage(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	selectors := metav1.ListOptions{
		LabelSelector: c.query.Get("labelSelector"), FieldSelector: c.query.Get("fieldSelector"),
	}
	subjects, err := s.registry.List(s.measuredKind(c), c.namespace, selectors)
	if err != nil {
		return err
	}
	var page registry.Page
	for _, subject := range subjects.Items {
		if usage, measured := s.usageOf(c, subject); measured {
			page.Items = append(page.Items, usage)
		}
	}
	return s.sendList(c, page, f)
}

func (s *Server) usageOf(c *call, subject object) (usage object, measured bool) {
	if pod, ok := subject.(*corev1.Pod); ok {
		metrics, found := s.config.Pods.Usage(pod)
		usage, measured = &metrics, found
	} else {
		metrics, found := s.config.Pods.NodeUsage(subject.GetName())
		usage, measured = &metrics, found
	}
	usage.GetObjectKind().SetGroupVersionKind(c.resource.GroupVersionKind)
	usage.SetNamespace(subject.GetNamespace())
	usage.SetName(subject.GetName())
	usage.SetLabels(subject.GetLabels())
	usage.SetCreationTimestamp(metav1.Now())
	return usage, measured
}
