package manifest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Reference is a pod's need for a Secret or ConfigMap.
type Reference struct {
	Kind, Namespace, Name string
	From                  *Document
	Field                 string
}

func (r Reference) String() string {
	return r.From.problem(r.Field,
		fmt.Sprintf("needs %s %q in namespace %s, which is not in the files; add it, or mark the reference optional",
			r.Kind, r.Name, r.Namespace)).String()
}

// MissingReferences lists, once each, the Secrets and ConfigMaps that the set's
// pods cannot start without and that it does not hold. A cluster may have them already.
func (s *Set) MissingReferences() []Reference {
	type identity struct{ namespace, name string }
	accounted := map[identity]bool{}
	for i := range s.Documents {
		accounted[identity{s.Documents[i].Namespace(), s.Documents[i].Name()}] = true
	}
	var missing []Reference
	for i := range s.Documents {
		doc := &s.Documents[i]
		spec, path := kube.PodSpec(doc.Object)
		if spec == nil {
			continue
		}
		visitReferences(spec, path, func(kind, name string, optional *bool, at *field.Path) {
			id := identity{doc.Namespace(), kind + "/" + name}
			if !accounted[id] && !ptr.Deref(optional, false) && id.name != "ConfigMap/"+kube.RootCAConfigMap {
				accounted[id] = true
				missing = append(missing, Reference{
					Kind: kind, Namespace: id.namespace, Name: name, From: doc, Field: at.String(),
				})
			}
		})
	}
	return missing
}

// SecretNames tells, of each Secret that a pod's containers can read, whether the pod requires it.
func SecretNames(spec *corev1.PodSpec) map[string]bool {
	required := map[string]bool{}
	visitReferences(spec, field.NewPath("spec"), func(kind, name string, optional *bool, _ *field.Path) {
		if kind == "Secret" {
			required[name] = required[name] || !ptr.Deref(optional, false)
		}
	})
	return required
}

func visitReferences(
	spec *corev1.PodSpec, path *field.Path, visit func(kind, name string, optional *bool, at *field.Path),
) {
	for container, at := range kube.ContainersAt(spec, path) {
		for i, source := range container.EnvFrom {
			if ref := source.ConfigMapRef; ref != nil {
				visit("ConfigMap", ref.Name, ref.Optional, at.Child("envFrom").Index(i))
			}
			if ref := source.SecretRef; ref != nil {
				visit("Secret", ref.Name, ref.Optional, at.Child("envFrom").Index(i))
			}
		}
		for i, variable := range container.Env {
			if variable.ValueFrom == nil {
				continue
			}
			if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
				visit("ConfigMap", ref.Name, ref.Optional, at.Child("env").Index(i))
			}
			if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
				visit("Secret", ref.Name, ref.Optional, at.Child("env").Index(i))
			}
		}
	}
	for i, volume := range spec.Volumes {
		at := path.Child("volumes").Index(i)
		if source := volume.ConfigMap; source != nil {
			visit("ConfigMap", source.Name, source.Optional, at)
		}
		if source := volume.Secret; source != nil {
			visit("Secret", source.SecretName, source.Optional, at)
		}
		if volume.Projected == nil {
			continue
		}
		for _, part := range volume.Projected.Sources {
			if source := part.ConfigMap; source != nil {
				visit("ConfigMap", source.Name, source.Optional, at)
			}
			if source := part.Secret; source != nil {
				visit("Secret", source.Name, source.Optional, at)
			}
		}
	}
}
