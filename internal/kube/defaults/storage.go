package defaults

import corev1 "k8s.io/api/core/v1"

const defaultFileMode = 0o644

func defaultVolume(source *corev1.VolumeSource) {
	if *source == (corev1.VolumeSource{}) {
		source.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	if source.HostPath != nil {
		orPointTo(&source.HostPath.Type, corev1.HostPathUnset)
	}
	if source.Secret != nil {
		orPointTo(&source.Secret.DefaultMode, defaultFileMode)
	}
	if source.ConfigMap != nil {
		orPointTo(&source.ConfigMap.DefaultMode, defaultFileMode)
	}
	if source.DownwardAPI != nil {
		orPointTo(&source.DownwardAPI.DefaultMode, defaultFileMode)
		defaultDownwardFiles(source.DownwardAPI.Items)
	}
	if source.Projected != nil {
		orPointTo(&source.Projected.DefaultMode, defaultFileMode)
		for _, part := range source.Projected.Sources {
			if part.DownwardAPI != nil {
				defaultDownwardFiles(part.DownwardAPI.Items)
			}
			if part.ServiceAccountToken != nil {
				orPointTo(&part.ServiceAccountToken.ExpirationSeconds, 3600)
			}
		}
	}
	if source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil {
		defaultClaimSpec(&source.Ephemeral.VolumeClaimTemplate.Spec)
	}
	if source.ISCSI != nil {
		orDefault(&source.ISCSI.ISCSIInterface, "default")
	}
	if rbd := source.RBD; rbd != nil {
		defaultRBD(&rbd.RBDPool, &rbd.RadosUser, &rbd.Keyring)
	}
	if source.ScaleIO != nil {
		defaultScaleIO(&source.ScaleIO.StorageMode, &source.ScaleIO.FSType)
	}
	defaultAzureDisk(source.AzureDisk)
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		defaultFieldRef(file.FieldRef)
	}
}

func defaultRBD(pool, user, keyring *string) {
	orDefault(pool, "rbd")
	orDefault(user, "admin")
	orDefault(keyring, "/etc/ceph/keyring")
}

func defaultScaleIO(mode, filesystem *string) {
	orDefault(mode, "ThinProvisioned")
	orDefault(filesystem, "xfs")
}

func defaultAzureDisk(disk *corev1.AzureDiskVolumeSource) {
	if disk != nil {
		orPointTo(&disk.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		orPointTo(&disk.Kind, corev1.AzureSharedBlobDisk)
		orPointTo(&disk.FSType, "ext4")
		orPointTo(&disk.ReadOnly, false)
	}
}

func defaultPersistentVolume(volume *corev1.PersistentVolume) {
	spec := &volume.Spec
	orDefault(&volume.Status.Phase, corev1.VolumePending)
	orDefault(&spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	orPointTo(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundToMilli(spec.Capacity)
	if spec.HostPath != nil {
		orPointTo(&spec.HostPath.Type, corev1.HostPathUnset)
	}
	if spec.ISCSI != nil {
		orDefault(&spec.ISCSI.ISCSIInterface, "default")
	}
	if rbd := spec.RBD; rbd != nil {
		defaultRBD(&rbd.RBDPool, &rbd.RadosUser, &rbd.Keyring)
	}
	if spec.ScaleIO != nil {
		defaultScaleIO(&spec.ScaleIO.StorageMode, &spec.ScaleIO.FSType)
	}
	defaultAzureDisk(spec.AzureDisk)
}

func defaultClaim(claim *corev1.PersistentVolumeClaim) {
	spec := &claim.Spec
	orDefault(&claim.Status.Phase, corev1.ClaimPending)
	defaultClaimSpec(spec)
	// The two spellings of a data source mirror each other.
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source != nil && ref == nil:
		spec.DataSourceRef = &corev1.TypedObjectReference{
			APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name,
		}
	case source == nil && ref != nil && ref.Namespace == nil:
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	}
}

func defaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	orPointTo(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundToMilli(spec.Resources.Limits, spec.Resources.Requests)
}
