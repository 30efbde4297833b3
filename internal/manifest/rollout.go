package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/validate"
)

// StandsForRollout is the annotation of a Deployment that takes an Argo Rollout's place.
const StandsForRollout = "evenkeel/stands-for-rollout"

var rolloutKind = schema.GroupKind{Group: "argoproj.io", Kind: "Rollout"}

// Rollout is what is known of an Argo Rollout.
type Rollout struct {
	// Deployment runs the same pods, and keeps the Rollout's kind. It is nil if there is a Problem.
	Deployment *appsv1.Deployment
	Problem    string
	// TemplateFrom names the Deployment of its workloadRef, if it has one.
	TemplateFrom string
	BlueGreen    bool
}

// rolloutFields are those of a Rollout that decide what its pods are, and how many.
type rolloutFields struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas        *int32                                     `json:"replicas"`
		MinReadySeconds int32                                      `json:"minReadySeconds"`
		Selector        *metav1.LabelSelector                      `json:"selector"`
		Template        corev1.PodTemplateSpec                     `json:"template"`
		WorkloadRef     *autoscalingv2.CrossVersionObjectReference `json:"workloadRef"`
		Strategy        struct {
			Canary    appsv1.RollingUpdateDeployment `json:"canary"`
			BlueGreen *struct{}                      `json:"blueGreen"`
		} `json:"strategy"`
	} `json:"spec"`
}

// PatchSchema is the value whose type says how a strategic merge patch applies to the document.
func (d *Document) PatchSchema() any {
	if d.Rollout != nil {
		return &rolloutFields{}
	}
	return d.Object
}

// Typed is Object or, for an Argo Rollout, the Deployment that runs the same pods.
func (d *Document) Typed() kube.Object {
	if d.Rollout != nil && d.Rollout.Deployment != nil {
		return d.Rollout.Deployment
	}
	return d.Object
}

// LinkRollouts reads the Argo Rollouts. It must be called again after a document has changed.
func (s *Set) LinkRollouts() {
	for i := range s.Documents {
		s.Documents[i].LendsTemplate = false
	}
	for i := range s.Documents {
		if d := &s.Documents[i]; d.Object.GetObjectKind().GroupVersionKind().GroupKind() == rolloutKind {
			d.Rollout = s.readRollout(d)
		}
	}
}

// TemplateOf returns the place of the document that holds a workload's pod template.
func (s *Set) TemplateOf(workload int) int {
	d := &s.Documents[workload]
	if d.Rollout == nil || d.Rollout.TemplateFrom == "" {
		return workload
	}
	return s.indexOfDeployment(d.Namespace(), d.Rollout.TemplateFrom)
}

func (s *Set) indexOfDeployment(namespace, name string) int {
	return slices.IndexFunc(s.Documents, func(d Document) bool {
		_, is := d.Object.(*appsv1.Deployment)
		return is && d.Object.GetName() == name && d.Namespace() == namespace
	})
}

func (s *Set) readRollout(d *Document) *Rollout {
	var written rolloutFields
	if err := json.Unmarshal(d.JSON, &written); err != nil {
		return &Rollout{Problem: fmt.Sprintf("%s cannot be read: %v", d.Where(), err)}
	}
	spec := written.Spec
	deployment := &appsv1.Deployment{
		TypeMeta: written.TypeMeta, ObjectMeta: written.ObjectMeta,
		Spec: appsv1.DeploymentSpec{
			Replicas: spec.Replicas, MinReadySeconds: spec.MinReadySeconds,
			Selector: spec.Selector, Template: spec.Template,
			Strategy: appsv1.DeploymentStrategy{RollingUpdate: &spec.Strategy.Canary},
		},
	}
	deployment.Namespace = d.Object.GetNamespace()
	metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, StandsForRollout, "true")
	rollout := &Rollout{Deployment: deployment, BlueGreen: spec.Strategy.BlueGreen != nil}
	if rollout.BlueGreen {
		deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(0)),
		}
	}
	lender := -1
	if ref := spec.WorkloadRef; ref != nil {
		lender = s.indexOfDeployment(d.Namespace(), ref.Name)
		if ref.Kind != "Deployment" || lender < 0 {
			return &Rollout{Problem: fmt.Sprintf("%s: spec.workloadRef names %s/%s, which is no Deployment of these "+
				"files; add the file that holds its pod template", d.Where(), ref.Kind, ref.Name)}
		}
		lent := s.Documents[lender].Object.(*appsv1.Deployment).Spec
		deployment.Spec.Template, deployment.Spec.Selector = lent.Template, cmp.Or(spec.Selector, lent.Selector)
		rollout.TemplateFrom = ref.Name
	}
	checked := asPlainDeployment(deployment)
	checked.Namespace = d.Namespace()
	defaults.Apply(checked)
	if faults := validate.Object(checked, nil); len(faults) > 0 {
		return &Rollout{Problem: d.problem(faults[0].Field, explainFault(faults[0])).String()}
	}
	if lender >= 0 {
		s.Documents[lender].LendsTemplate = true
	}
	return rollout
}

func asPlainDeployment(rollout *appsv1.Deployment) *appsv1.Deployment {
	deployment := rollout.DeepCopy()
	deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	return deployment
}

// WithoutRollouts returns the set for a cluster with no Argo Rollouts, where a Deployment takes each one's place.
// A Rollout that has a Problem stays as it is.
func (s *Set) WithoutRollouts() (*Set, error) {
	plain := *s
	plain.Documents = slices.DeleteFunc(slices.Clone(s.Documents), func(d Document) bool { return d.LendsTemplate })
	for i := range plain.Documents {
		d := &plain.Documents[i]
		replacement := plain.replacementOf(d)
		if replacement == nil {
			continue
		}
		encoded, err := json.Marshal(replacement)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.Where(), err)
		}
		d.Object, d.JSON, d.Rollout = replacement, encoded, nil
	}
	return &plain, nil
}

func (s *Set) replacementOf(d *Document) kube.Object {
	hpa, isAutoscaler := d.Object.(*autoscalingv2.HorizontalPodAutoscaler)
	switch {
	case isAutoscaler && hpa.Spec.ScaleTargetRef.Kind == rolloutKind.Kind:
		hpa = hpa.DeepCopy()
		hpa.SetGroupVersionKind(autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler"))
		hpa.Spec.ScaleTargetRef.APIVersion, hpa.Spec.ScaleTargetRef.Kind = "apps/v1", "Deployment"
		return hpa
	case d.Rollout == nil || d.Rollout.Deployment == nil:
		return nil
	case s.indexOfDeployment(d.Namespace(), d.Object.GetName()) >= 0:
		d.Rollout = &Rollout{Problem: d.Where() + " has the name of a Deployment, so none can take its place; " +
			"leave that Deployment out of the files, or name it in spec.workloadRef"}
		return nil
	default:
		return asPlainDeployment(d.Rollout.Deployment)
	}
}
