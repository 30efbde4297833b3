package why

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// readConfigChanges finds when the ConfigMaps of pods that restart or are unready were last written.
func (c *Cluster) readConfigChanges(ctx context.Context, s *snapshot, pods []*pod) {
	s.configChanges = map[string]time.Time{}
	for _, p := range pods {
		well := kube.IsReady(p.Pod) && p.restarts() == 0
		if p.gone || well {
			continue
		}
		for _, name := range p.configMaps() {
			if _, read := s.configChanges[name]; read {
				continue
			}
			s.configChanges[name] = time.Time{}
			configMap, err := c.client.CoreV1().ConfigMaps(s.namespace).Get(ctx, name, metav1.GetOptions{})
			if apierrors.IsForbidden(err) {
				s.addNote("You may not get ConfigMaps, so a change to one would go unnoticed.")
			} else if err == nil {
				s.configChanges[name] = lastWritten(configMap)
			}
		}
	}
}

// lastWritten is when a manager of the data last wrote. The API keeps no other trace of a change.
func lastWritten(configMap *corev1.ConfigMap) time.Time {
	last := configMap.CreationTimestamp.Time
	for _, entry := range configMap.ManagedFields {
		ownsData := entry.FieldsV1 != nil && managesData.MatchString(entry.FieldsV1.String())
		if ownsData && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

var managesData = regexp.MustCompile(`f:(data|binaryData)`)

func (p *pod) configMaps() (names []string) {
	for _, use := range manifest.Uses(&p.Spec, field.NewPath("spec")) {
		isAutomatic := use.Name == "kube-root-ca.crt"
		if use.Kind == "ConfigMap" && !isAutomatic && !slices.Contains(names, use.Name) {
			names = append(names, use.Name)
		}
	}
	return names
}

// noteConfigChanges mentions the ConfigMaps that were written after the pod's template was rolled out.
func (p *pod) noteConfigChanges(f *Finding) {
	const sameApply = 2 * time.Second
	rolledOut := p.CreationTimestamp.Time
	if len(p.owners) > 0 && targetOf(p.owners[0]).Kind == "ReplicaSet" { // it has one template for all its life
		rolledOut = p.owners[0].GetCreationTimestamp().Time
	}
	for _, name := range p.configMaps() {
		if changed := p.snapshot.configChanges[name]; changed.Sub(rolledOut) > sameApply {
			f.note("ConfigMap %s, which the pod reads, was changed %s, after this template was rolled out. "+
				"`kubectl rollout undo` does not change it back.", name, p.ago(changed))
			if p.hasNotRunSince(f.Container, changed) {
				f.note("The container has not run since, so that change did not cause this failure.")
			}
		}
	}
}

// hasNotRunSince reports whether a container's last run was over before a time.
func (p *pod) hasNotRunSince(name string, t time.Time) bool {
	return slices.ContainsFunc(p.containers(), func(c *container) bool {
		exit := cmp.Or(c.status.State.Terminated, c.status.LastTerminationState.Terminated)
		return c.Name == name && c.status.State.Running == nil && exit != nil && exit.FinishedAt.Time.Before(t)
	})
}
