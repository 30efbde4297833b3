package validate

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var (
	selectorPath = specPath.Child("selector")
	templatePath = specPath.Child("template")
)

const selectorMismatch = "`selector` does not match template `labels`"

// workloadSelector follows VALID-9. It returns nil for a selector that cannot be evaluated.
func (c *checker) workloadSelector(kind string, selector *metav1.LabelSelector) labels.Selector {
	if selector == nil && kind != "DaemonSet" {
		c.required(selectorPath, "")
	}
	c.selector(selectorPath, selector)
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		c.invalid(selectorPath, selector,
			"empty selector is invalid for "+strings.ToLower(strings.Replace(kind, "ReplicaSet", "Deployment", 1)))
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil && kind == "DaemonSet" {
		return labels.Everything() // Kubernetes names only the faulty part there, and goes on to the template
	} else if err != nil {
		c.invalid(selectorPath, selector, "invalid label selector")
		return nil
	}
	return parsed
}

// servingTemplate checks the template of pods that are meant to run for ever.
func (c *checker) servingTemplate(kind string, template *corev1.PodTemplateSpec, selector labels.Selector) {
	if selector == nil {
		return
	}
	if !selector.Matches(labels.Set(template.Labels)) {
		c.invalid(templatePath.Child("metadata", "labels"), template.Labels, selectorMismatch)
	}
	c.podTemplate(templatePath, template)
	oneOf(c, templatePath.Child("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if template.Spec.ActiveDeadlineSeconds != nil {
		c.forbidden(templatePath.Child("spec", "activeDeadlineSeconds"),
			"activeDeadlineSeconds in "+kind+" is not Supported")
	}
}

func (c *checker) deployment(deployment, old *appsv1.Deployment) {
	spec := &deployment.Spec
	nonNegativeIfSet(c, specPath.Child("replicas"), spec.Replicas)
	c.servingTemplate("ReplicaSet", &spec.Template, c.workloadSelector("Deployment", spec.Selector))
	c.deploymentStrategy(specPath.Child("strategy"), spec.Strategy)
	nonNegative(c, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	nonNegativeIfSet(c, specPath.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	nonNegativeIfSet(c, specPath.Child("progressDeadlineSeconds"), spec.ProgressDeadlineSeconds)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil && *deadline <= spec.MinReadySeconds {
		c.invalid(specPath.Child("progressDeadlineSeconds"), *deadline, "must be greater than minReadySeconds")
	}
	if old != nil {
		c.immutable(selectorPath, spec.Selector, old.Spec.Selector)
	}
}

// deploymentStrategy follows VALID-8.
func (c *checker) deploymentStrategy(strategyAt *field.Path, strategy appsv1.DeploymentStrategy) {
	at, rolling := strategyAt.Child("rollingUpdate"), strategy.RollingUpdate
	switch strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		if rolling != nil {
			c.forbidden(at, "may not be specified when strategy `type` is 'Recreate'")
		}
	case appsv1.RollingUpdateDeploymentStrategyType:
		if rolling == nil || rolling.MaxUnavailable == nil || rolling.MaxSurge == nil {
			c.required(at, "this should be defaulted and never be nil")
			return
		}
		c.countOrPercent(at.Child("maxUnavailable"), *rolling.MaxUnavailable)
		c.countOrPercent(at.Child("maxSurge"), *rolling.MaxSurge)
		if magnitude(*rolling.MaxUnavailable) == 0 && magnitude(*rolling.MaxSurge) == 0 {
			c.invalid(at.Child("maxUnavailable"), *rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
		}
		c.atMostAll(at.Child("maxUnavailable"), *rolling.MaxUnavailable)
	default:
		oneOf(c, strategyAt, strategy.Type, appsv1.RecreateDeploymentStrategyType,
			appsv1.RollingUpdateDeploymentStrategyType)
	}
}

func (c *checker) replicaSet(set, old *appsv1.ReplicaSet) {
	nonNegativeIfSet(c, specPath.Child("replicas"), set.Spec.Replicas)
	nonNegative(c, specPath.Child("minReadySeconds"), set.Spec.MinReadySeconds)
	c.servingTemplate("ReplicaSet", &set.Spec.Template, c.workloadSelector("ReplicaSet", set.Spec.Selector))
	if old != nil {
		c.immutable(selectorPath, set.Spec.Selector, old.Spec.Selector)
	}
}

func (c *checker) replicationController(controller *corev1.ReplicationController) {
	spec := &controller.Spec
	nonNegativeIfSet(c, specPath.Child("replicas"), spec.Replicas)
	nonNegative(c, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	if len(spec.Selector) == 0 {
		c.required(selectorPath, "")
	}
	if spec.Template == nil {
		c.required(templatePath, "")
		return
	}
	c.servingTemplate("ReplicationController", spec.Template, labels.SelectorFromValidatedSet(spec.Selector))
}

func (c *checker) statefulSet(set, old *appsv1.StatefulSet) {
	spec := &set.Spec
	policy := spec.PodManagementPolicy
	if policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		c.invalid(specPath.Child("podManagementPolicy"), policy, "must be 'OrderedReady' or 'Parallel'")
	}
	switch at, strategy := specPath.Child("updateStrategy"), spec.UpdateStrategy; strategy.Type {
	case appsv1.OnDeleteStatefulSetStrategyType:
		if strategy.RollingUpdate != nil {
			c.invalid(at.Child("rollingUpdate"), strategy.RollingUpdate,
				"only allowed for updateStrategy 'RollingUpdate'")
		}
	case appsv1.RollingUpdateStatefulSetStrategyType:
		if strategy.RollingUpdate != nil {
			nonNegativeIfSet(c, at.Child("rollingUpdate", "partition"), strategy.RollingUpdate.Partition)
		}
	default:
		c.invalid(at, strategy, "must be 'RollingUpdate' or 'OnDelete'")
	}
	if retention := spec.PersistentVolumeClaimRetentionPolicy; retention != nil {
		at := specPath.Child("persistentVolumeClaimRetentionPolicy")
		oneOf(c, at.Child("whenDeleted"), retention.WhenDeleted, "Retain", "Delete")
		oneOf(c, at.Child("whenScaled"), retention.WhenScaled, "Retain", "Delete")
	}
	nonNegativeIfSet(c, specPath.Child("replicas"), spec.Replicas)
	nonNegative(c, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	if spec.Ordinals != nil {
		nonNegative(c, specPath.Child("ordinals.start"), spec.Ordinals.Start)
	}
	c.matchIfSet(specPath.Child("serviceName"), spec.ServiceName, dnsLabel)

	// Each claim template stands for a volume of the pod.
	template := spec.Template
	template.Spec.Volumes = slices.Clone(template.Spec.Volumes)
	for i, claim := range spec.VolumeClaimTemplates {
		c.claimSpec(specPath.Child("volumeClaimTemplates").Index(i).Child("spec"), &claim.Spec)
		if !slices.ContainsFunc(template.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.Name == claim.Name
		}) {
			template.Spec.Volumes = append(template.Spec.Volumes,
				corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
					PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
				}})
		}
	}
	c.servingTemplate("StatefulSet", &template, c.workloadSelector("StatefulSet", spec.Selector))

	if old != nil && !equality.Semantic.DeepEqual(fixedPart(spec), fixedPart(&old.Spec)) {
		c.forbidden(specPath,
			"updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', "+
				"'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
	}
}

func fixedPart(spec *appsv1.StatefulSetSpec) appsv1.StatefulSetSpec {
	return appsv1.StatefulSetSpec{
		Selector: spec.Selector, ServiceName: spec.ServiceName,
		PodManagementPolicy: spec.PodManagementPolicy, VolumeClaimTemplates: spec.VolumeClaimTemplates,
	}
}

func (c *checker) daemonSet(set, old *appsv1.DaemonSet) {
	spec := &set.Spec
	c.servingTemplate("DaemonSet", &spec.Template, c.workloadSelector("DaemonSet", spec.Selector))
	nonNegative(c, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	nonNegativeIfSet(c, specPath.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	oneOf(c, specPath.Child("updateStrategy"), spec.UpdateStrategy.Type,
		appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	rolling := spec.UpdateStrategy.RollingUpdate
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType &&
		rolling != nil && rolling.MaxUnavailable != nil && rolling.MaxSurge != nil {
		at := specPath.Child("updateStrategy", "rollingUpdate")
		c.countOrPercent(at.Child("maxUnavailable"), *rolling.MaxUnavailable)
		c.countOrPercent(at.Child("maxSurge"), *rolling.MaxSurge)
		c.atMostAll(at.Child("maxUnavailable"), *rolling.MaxUnavailable)
		c.atMostAll(at.Child("maxSurge"), *rolling.MaxSurge)
		switch countTrue(magnitude(*rolling.MaxUnavailable) != 0, magnitude(*rolling.MaxSurge) != 0) {
		case 0:
			c.required(at.Child("maxUnavailable"), "cannot be 0 when maxSurge is 0")
		case 2:
			c.invalid(at.Child("maxSurge"), *rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
		}
	}
	if old != nil {
		c.immutable(selectorPath, spec.Selector, old.Spec.Selector)
	}
}

func (c *checker) controllerRevision(revision, old *appsv1.ControllerRevision) {
	if revision.Data.Raw == nil && revision.Data.Object == nil {
		c.required(field.NewPath("data"), "data is mandatory")
	}
	// A controller will decode the pod template in it.
	if err := kube.CheckQuantities(revision.Data.Raw, reflect.TypeFor[appsv1.StatefulSet]()); err != nil {
		c.invalid(field.NewPath("data"), field.OmitValueType{}, err.Error())
	}
	nonNegative(c, field.NewPath("revision"), revision.Revision)
	if old != nil {
		c.immutable(field.NewPath("data"), revision.Data, old.Data)
	}
}

func (c *checker) podDisruptionBudget(spec *policyv1.PodDisruptionBudgetSpec) {
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		c.invalid(specPath, spec, "minAvailable and maxUnavailable cannot be both set")
	}
	if spec.MinAvailable != nil {
		c.countOrPercent(specPath.Child("minAvailable"), *spec.MinAvailable)
		c.atMostAll(specPath.Child("minAvailable"), *spec.MinAvailable)
	}
	if spec.MaxUnavailable != nil {
		c.countOrPercent(specPath.Child("maxUnavailable"), *spec.MaxUnavailable)
		c.atMostAll(specPath.Child("maxUnavailable"), *spec.MaxUnavailable)
	}
	c.selector(selectorPath, spec.Selector)
	oneOfIfSet(c, specPath.Child("unhealthyPodEvictionPolicy"),
		spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
}
