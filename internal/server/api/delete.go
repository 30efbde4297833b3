package api

import (
	"net/http"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Deletions that run together share a commit.
const parallelDeletions = 32

func (s *Server) delete(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	options, err := c.deleteOptions()
	if err != nil {
		return err
	}
	last, gone, err := s.registry.Delete(c.resource.stored, c.namespace, c.name, options)
	if err != nil {
		return err
	}
	if gone && !answersWithItself(last) {
		return c.succeed(http.StatusOK, &metav1.StatusDetails{
			Name: c.name, Group: c.resource.Group, Kind: c.resource.Plural, UID: last.GetUID(),
		})
	}
	return c.send(http.StatusOK, s.present(c, last, f), f)
}

// answersWithItself picks the kinds for which generated clients expect the deleted object, not a Status.
func answersWithItself(deleted object) bool {
	switch deleted.(type) {
	case *corev1.Pod, *corev1.PodTemplate, *corev1.Service, *corev1.ServiceAccount,
		*corev1.PersistentVolume, *corev1.PersistentVolumeClaim, *corev1.ResourceQuota:
		return true
	}
	return false
}

func (s *Server) deleteCollection(c *call) error {
	f, err := c.negotiate()
	if err != nil {
		return err
	}
	options, err := c.deleteOptions()
	if err != nil {
		return err
	}
	page, err := s.selected(c)
	if err != nil {
		return err
	}
	var deletions errgroup.Group
	deletions.SetLimit(parallelDeletions)
	for _, item := range page.Items {
		deletions.Go(func() error {
			_, _, err := s.registry.Delete(c.resource.stored, item.GetNamespace(), item.GetName(), options)
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	if err := deletions.Wait(); err != nil {
		return err
	}
	return s.sendList(c, page, f)
}

// deleteOptions reads the query, then the body over it.
func (c *call) deleteOptions() (metav1.DeleteOptions, error) {
	var options metav1.DeleteOptions
	if err := metav1.Convert_url_Values_To_v1_DeleteOptions(&c.query, &options, nil); err != nil {
		return options, orBadRequest(err)
	}
	body, mediaType, err := c.readBody()
	if err == nil && len(body) > 0 {
		_, err = decode(body, mediaType, &options)
	}
	return options, orBadRequest(err)
}
