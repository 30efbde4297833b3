package validate

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var dataPath = field.NewPath("data")

// dataKeys checks the keys of a ConfigMap or Secret and returns the size of its values.
func dataKeys[V string | []byte](c *checker, at *field.Path, data map[string]V) (size int) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		c.match(at.Key(key), key, validation.IsConfigMapKey)
		size += len(data[key])
	}
	return size
}

// frozen checks an update of an object that was marked immutable.
func (c *checker) frozen(stillImmutable *bool, changes ...choice) {
	for _, change := range append([]choice{{"immutable", !ptr.Deref(stillImmutable, false)}}, changes...) {
		if change.set {
			c.forbidden(field.NewPath(change.name), "field is immutable when `immutable` is set")
		}
	}
}

func (c *checker) configMap(config, old *corev1.ConfigMap) {
	size := dataKeys(c, dataPath, config.Data) + dataKeys(c, field.NewPath("binaryData"), config.BinaryData)
	for _, key := range slices.Sorted(maps.Keys(config.BinaryData)) {
		if _, both := config.Data[key]; both {
			c.invalid(dataPath.Key(key), key, "duplicate of key present in binaryData")
		}
	}
	if size > corev1.MaxSecretSize {
		c.add(field.TooLong(field.NewPath(""), "", corev1.MaxSecretSize))
	}
	if old != nil && ptr.Deref(old.Immutable, false) {
		c.frozen(config.Immutable, choice{"data", !maps.Equal(config.Data, old.Data)},
			choice{"binaryData", !equality.Semantic.DeepEqual(config.BinaryData, old.BinaryData)})
	}
}

func (c *checker) secret(secret, old *corev1.Secret) {
	if dataKeys(c, dataPath, secret.Data) > corev1.MaxSecretSize {
		c.add(field.TooLong(dataPath, "", corev1.MaxSecretSize))
	}
	has := func(key string) bool {
		_, ok := secret.Data[key]
		return ok
	}
	need := func(keys ...string) {
		for _, key := range keys {
			if !has(key) {
				c.required(dataPath.Key(key), "")
			}
		}
	}
	needJSON := func(key string) {
		var object map[string]json.RawMessage
		need(key)
		if has(key) && json.Unmarshal(secret.Data[key], &object) != nil {
			c.invalid(dataPath.Key(key), "<secret contents redacted>", "must be a JSON object")
		}
	}
	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		c.present(metadataPath.Child("annotations").Key(corev1.ServiceAccountNameKey),
			secret.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		needJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey) {
			need(corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey)
		}
	case corev1.SecretTypeSSHAuth:
		c.present(dataPath.Key(corev1.SSHAuthPrivateKey), string(secret.Data[corev1.SSHAuthPrivateKey]))
	case corev1.SecretTypeTLS:
		need(corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	}
	if old == nil {
		return
	}
	c.immutable(field.NewPath("type"), secret.Type, old.Type)
	if ptr.Deref(old.Immutable, false) {
		c.frozen(secret.Immutable, choice{"data", !equality.Semantic.DeepEqual(secret.Data, old.Data)})
	}
}

func (c *checker) accessModes(at *field.Path, modes []corev1.PersistentVolumeAccessMode) {
	for _, mode := range modes {
		oneOf(c, at, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
	}
	if slices.Contains(modes, corev1.ReadWriteOncePod) && len(slices.Compact(slices.Clone(modes))) > 1 {
		c.forbidden(at, "may not use ReadWriteOncePod with other access modes")
	}
}

func (c *checker) claimSpec(at *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	if len(spec.AccessModes) == 0 {
		c.required(at.Child("accessModes"), "at least 1 access mode is required")
	}
	c.selector(at.Child("selector"), spec.Selector)
	c.accessModes(at.Child("accessModes"), spec.AccessModes)
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; !ok {
		c.required(at.Child("resources").Key("storage"), "")
	} else if size.Sign() <= 0 {
		c.invalid(at.Child("resources").Key("storage"), size.String(), "must be greater than zero")
	}
	c.matchIfSet(at.Child("storageClassName"), ptr.Deref(spec.StorageClassName, ""), dnsSubdomain)
	oneOfIfSet(c, at.Child("volumeMode"), spec.VolumeMode,
		corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
}

func (c *checker) claim(claim, old *corev1.PersistentVolumeClaim) {
	c.claimSpec(specPath, &claim.Spec)
	if old == nil {
		return
	}
	was := old.Spec.DeepCopy()
	was.VolumeName = cmp.Or(was.VolumeName, claim.Spec.VolumeName)
	was.StorageClassName = cmp.Or(was.StorageClassName, claim.Spec.StorageClassName)
	if old.Status.Phase == corev1.ClaimBound {
		was.Resources.Requests = claim.Spec.Resources.Requests
		was.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	if !equality.Semantic.DeepEqual(was, &claim.Spec) {
		c.forbidden(specPath,
			"spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n"+diff.Diff(was, &claim.Spec))
	}
	size := claim.Spec.Resources.Requests.Storage()
	if size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		c.forbidden(specPath.Child("resources", "requests", "storage"), "field can not be less than status.capacity")
	}
}

func (c *checker) persistentVolume(volume, old *corev1.PersistentVolume) {
	spec := &volume.Spec
	if len(spec.AccessModes) == 0 {
		c.required(specPath.Child("accessModes"), "")
	}
	c.accessModes(specPath.Child("accessModes"), spec.AccessModes)
	if len(spec.Capacity) == 0 {
		c.required(specPath.Child("capacity"), "")
	}
	if size, ok := spec.Capacity[corev1.ResourceStorage]; !ok || len(spec.Capacity) > 1 {
		c.add(field.NotSupported(specPath.Child("capacity"), spec.Capacity, []string{"storage"}))
	} else if size.Sign() <= 0 {
		c.invalid(specPath.Child("capacity").Key("storage"), size.String(), "must be greater than zero")
	}
	oneOf(c, specPath.Child("persistentVolumeReclaimPolicy"),
		spec.PersistentVolumeReclaimPolicy, "Delete", "Recycle", "Retain")
	if affinity := spec.NodeAffinity; affinity != nil && affinity.Required == nil {
		c.required(specPath.Child("nodeAffinity", "required"), "must specify required node constraints")
	} else if affinity != nil {
		c.nodeSelector(specPath.Child("nodeAffinity", "required"), affinity.Required)
	}
	switch kind := c.chosen(specPath, onlyOneVolumeType, sourcesOf(&spec.PersistentVolumeSource)...); kind {
	case "":
		c.required(specPath, "must specify a volume type")
	case "hostPath":
		c.hostPath(specPath.Child(kind), spec.HostPath)
	case "nfs":
		c.nfs(specPath.Child(kind), spec.NFS)
	case "csi":
		c.present(specPath.Child(kind, "driver"), spec.CSI.Driver)
		c.present(specPath.Child(kind, "volumeHandle"), spec.CSI.VolumeHandle)
	case "local":
		c.present(specPath.Child(kind, "path"), spec.Local.Path)
		c.noBacksteps(specPath.Child(kind, "path"), spec.Local.Path)
		if spec.NodeAffinity == nil {
			c.required(specPath.Child("nodeAffinity"), "Local volume requires node affinity")
		}
	}
	c.matchIfSet(specPath.Child("storageClassName"), spec.StorageClassName, dnsSubdomain)
	oneOfIfSet(c, specPath.Child("volumeMode"), spec.VolumeMode,
		corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	if old == nil {
		return
	}
	if !equality.Semantic.DeepEqual(spec.PersistentVolumeSource, old.Spec.PersistentVolumeSource) {
		c.forbidden(specPath.Child("persistentvolumesource"), "spec.persistentvolumesource is immutable after creation")
	}
	c.immutable(field.NewPath("volumeMode"), spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil {
		c.immutable(field.NewPath("nodeAffinity"), spec.NodeAffinity, old.Spec.NodeAffinity)
	}
}

func (c *checker) storageClass(class, old *storagev1.StorageClass) {
	c.mustMatch(field.NewPath("provisioner"), strings.ToLower(class.Provisioner), labelKey)
	oneOfIfSet(c, field.NewPath("reclaimPolicy"), class.ReclaimPolicy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	oneOfIfSet(c, field.NewPath("volumeBindingMode"), class.VolumeBindingMode,
		storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	if old == nil {
		return
	}
	// Manifests that define this class themselves must apply over the built-in one.
	if old.Name == "local-path" && old.Provisioner == "evenkeel/local" {
		return
	}
	for _, change := range []choice{
		{"parameters", !maps.Equal(class.Parameters, old.Parameters)},
		{"provisioner", class.Provisioner != old.Provisioner},
		{"reclaimPolicy", !ptr.Equal(class.ReclaimPolicy, old.ReclaimPolicy)},
	} {
		if change.set {
			c.forbidden(field.NewPath(change.name), "updates to "+change.name+" are forbidden.")
		}
	}
	c.immutable(field.NewPath("volumeBindingMode"), class.VolumeBindingMode, old.VolumeBindingMode)
}
