package openapi

import (
	"reflect"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
)

const (
	listTypeExtension = "x-kubernetes-list-type"
	listKeysExtension = "x-kubernetes-list-map-keys"
	mapTypeExtension  = "x-kubernetes-map-type"
)

// describeMerging says how a field merges, under a strategic patch and under apply.
//
// Struct tags tell nearly all of it: a list with a patch merge key merges by
// that key, and any other list is replaced whole. The tables below hold the
// rest. client-go has a complete schema, but parsing it would cost the first
// write more than the whole start-up; a test checks that the two agree.
func describeMerging(property *spec.Schema, id string, field reflect.StructField) {
	strategy, mergeKey := field.Tag.Get("patchStrategy"), field.Tag.Get("patchMergeKey")
	if strategy != "" {
		property.AddExtension("x-kubernetes-patch-strategy", strategy)
	}
	if mergeKey != "" {
		property.AddExtension("x-kubernetes-patch-merge-key", mergeKey)
	}
	if value, found := keyDefaults[id]; found {
		property.Default = value
	}
	if atomicFields[id] {
		property.AddExtension(mapTypeExtension, "atomic")
	}
	if id == granularField {
		property.AddExtension(mapTypeExtension, "granular")
	}
	if !property.Type.Contains("array") {
		return
	}
	keys, found := listKeys[id]
	switch {
	case found:
	case !strings.Contains(strategy, "merge"):
		keys = wholeList
	default:
		keys = mergeKey
	}
	switch keys {
	case wholeList:
		property.AddExtension(listTypeExtension, "atomic")
	case byValue:
		property.AddExtension(listTypeExtension, "set")
	default:
		property.AddExtension(listTypeExtension, "map")
		var list []any // the form in which decoded JSON holds it, which the schema converter expects
		for key := range strings.FieldsSeq(keys) {
			list = append(list, key)
		}
		property.AddExtension(listKeysExtension, list)
	}
}

const (
	wholeList = "-"
	byValue   = ""
)

// listKeys names the fields that identify an item, for lists whose tags say otherwise.
var listKeys = map[string]string{
	"batch/v1.JobStatus.conditions":                           wholeList,
	"batch/v1.PodFailurePolicyOnExitCodesRequirement.values":  byValue,
	"batch/v1.UncountedTerminatedPods.failed":                 byValue,
	"batch/v1.UncountedTerminatedPods.succeeded":              byValue,
	"core/v1.Container.ports":                                 "containerPort protocol",
	"core/v1.ContainerRestartRuleOnExitCodes.values":          byValue,
	"core/v1.EphemeralContainerCommon.ports":                  "containerPort protocol",
	"core/v1.NodeAllocatableResourceClaimStatus.containers":   byValue,
	"core/v1.NodePodPreemptionPolicy.disableResizePreemption": byValue,
	"core/v1.PodSpec.topologySpreadConstraints":               "topologyKey whenUnsatisfiable",
	"core/v1.PodStatus.hostIPs":                               wholeList,
	"core/v1.PodStatus.volumeHealth":                          "name",
	"core/v1.PodVolumeHealth.healthConditions":                "status reason",
	"core/v1.ResourceRequirements.claims":                     "name",
	"core/v1.ResourceStatus.resources":                        "resourceID",
	"core/v1.ServiceSpec.ports":                               "port protocol",
	"core/v1.VolumeHealthStatus.healthConditions":             "status reason",
	"core/v1.VolumeMount.bindMountOptions":                    byValue,
	"discovery/v1.Endpoint.addresses":                         byValue,

	"admissionregistration/v1.ValidatingAdmissionPolicyBindingSpec.validationActions": byValue,
	"admissionregistration/v1.ValidatingAdmissionPolicyStatus.conditions":             "type",

	// The Gateway API.
	"apis/v1.GatewayClassStatus.conditions":        "type",
	"apis/v1.GatewayClassStatus.supportedFeatures": "name",
	"apis/v1.GatewaySpec.listeners":                "name",
	"apis/v1.GatewayStatus.conditions":             "type",
	"apis/v1.GatewayStatus.listeners":              "name",
	"apis/v1.ListenerStatus.conditions":            "type",
}

// keyDefaults are the values of list keys that an item may leave out.
var keyDefaults = map[string]string{
	"core/v1.ContainerPort.protocol":    "TCP",
	"core/v1.ServicePort.protocol":      "TCP",
	"core/v1.LocalObjectReference.name": "",
}

// Atomic structs and fields have one owner for all that is in them.
var (
	atomicStructs = setOf(`
		admissionregistration/v1.MatchResources admissionregistration/v1.NamedRuleWithOperations
		admissionregistration/v1.ParamKind admissionregistration/v1.ParamRef admissionregistration/v1.Variable
		autoscaling/v1.CrossVersionObjectReference
		core/v1.ConfigMapKeySelector core/v1.EndpointAddress core/v1.EndpointPort core/v1.EvictionResponder
		core/v1.FileKeySelector core/v1.LocalObjectReference core/v1.NodeSelector core/v1.NodeSelectorTerm
		core/v1.ObjectFieldSelector core/v1.ObjectReference core/v1.ResourceFieldSelector core/v1.ScopeSelector
		core/v1.SecretKeySelector core/v1.SecretReference core/v1.TopologySelectorTerm core/v1.TypedLocalObjectReference
		discovery/v1.EndpointPort
		meta/v1.LabelSelector meta/v1.OwnerReference
		networking/v1.ServiceBackendPort
		rbac/v1.RoleRef rbac/v1.Subject
	`)
	atomicFields = setOf(`
		core/v1.PodSpec.nodeSelector core/v1.ReplicationControllerSpec.selector core/v1.ServiceSpec.selector
		node/v1.Scheduling.nodeSelector
	`)
)

// granularField is the one place where the fields of an atomic struct have separate owners.
const granularField = "core/v1.PersistentVolumeSpec.claimRef"

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
