package validate

import (
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const onlyOneVolumeType = "may not specify more than 1 volume type"

// sourcesOf lists the members of a union of pointers, such as a VolumeSource, that are set.
func sourcesOf[T any](union *T) []choice {
	var set []choice
	value := reflect.ValueOf(union).Elem()
	for i := range value.NumField() {
		if !value.Field(i).IsNil() {
			name, _, _ := strings.Cut(value.Type().Field(i).Tag.Get("json"), ",")
			set = append(set, choice{name, true})
		}
	}
	return set
}

func (c *checker) volumes(listAt *field.Path, volumes []corev1.Volume) {
	names := map[string]bool{}
	for i := range volumes {
		c.volume(listAt.Index(i), &volumes[i])
		unique(c, listAt.Index(i).Child("name"), names, volumes[i].Name)
	}
}

// isUsable reports whether a mount may name the volume: one with a fault counts as not declared.
func isUsable(volume *corev1.Volume) bool {
	var c checker
	c.volume(nil, volume)
	return len(c.errs) == 0
}

func (c *checker) volume(volumeAt *field.Path, volume *corev1.Volume) {
	sources := sourcesOf(&volume.VolumeSource)
	if volume.EmptyDir != nil { // Kubernetes takes this one first
		sources = slices.Insert(slices.DeleteFunc(sources,
			func(source choice) bool { return source.name == "emptyDir" }), 0, choice{"emptyDir", true})
	}
	kind := c.chosen(volumeAt, onlyOneVolumeType, sources...)
	switch at := volumeAt.Child(kind); kind {
	case "", "image": // image volumes are behind a feature gate that is off
		c.required(volumeAt, "must specify a volume type")
	case "emptyDir":
		if limit := volume.EmptyDir.SizeLimit; limit != nil && limit.Sign() < 0 {
			c.forbidden(at.Child("sizeLimit"), "SizeLimit field must be a valid resource quantity")
		}
	case "hostPath":
		c.hostPath(at, volume.HostPath)
	case "secret":
		c.present(at.Child("secretName"), volume.Secret.SecretName)
		c.fileMode(at.Child("defaultMode"), volume.Secret.DefaultMode)
		c.keysToPaths(at, volume.Secret.Items)
	case "configMap":
		c.present(at.Child("name"), volume.ConfigMap.Name)
		c.fileMode(at.Child("defaultMode"), volume.ConfigMap.DefaultMode)
		c.keysToPaths(at, volume.ConfigMap.Items)
	case "downwardAPI":
		c.fileMode(at.Child("defaultMode"), volume.DownwardAPI.DefaultMode)
		c.downwardFiles(at, volume.DownwardAPI.Items)
	case "projected":
		c.fileMode(at.Child("defaultMode"), volume.Projected.DefaultMode)
		c.projections(at, volume.Projected.Sources)
	case "persistentVolumeClaim":
		c.present(at.Child("claimName"), volume.PersistentVolumeClaim.ClaimName)
	case "ephemeral":
		if template := volume.Ephemeral.VolumeClaimTemplate; template == nil {
			c.required(at.Child("volumeClaimTemplate"), "")
		} else {
			c.claimSpec(at.Child("volumeClaimTemplate", "spec"), &template.Spec)
		}
	case "nfs":
		c.nfs(at, volume.NFS)
	case "csi":
		c.present(at.Child("driver"), volume.CSI.Driver)
	}
	c.mustMatch(volumeAt.Child("name"), volume.Name, dnsLabel)
}

func (c *checker) hostPath(at *field.Path, source *corev1.HostPathVolumeSource) {
	if !c.present(at.Child("path"), source.Path) {
		return
	}
	c.noBacksteps(at.Child("path"), source.Path)
	oneOfIfSet(c, at.Child("type"), source.Type, corev1.HostPathUnset,
		corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory,
		corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func (c *checker) nfs(at *field.Path, source *corev1.NFSVolumeSource) {
	c.present(at.Child("server"), source.Server)
	c.present(at.Child("path"), source.Path)
	if !path.IsAbs(source.Path) {
		c.invalid(at.Child("path"), source.Path, "must be an absolute path")
	}
}

func (c *checker) noBacksteps(at *field.Path, name string) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		c.invalid(at, name, "must not contain '..'")
	}
}

func (c *checker) descendingPath(at *field.Path, name string) {
	if path.IsAbs(name) {
		c.invalid(at, name, "must be a relative path")
	}
	c.noBacksteps(at, name)
}

// filePath checks the name of a file that the node writes into a volume, where names starting with ".." are its own.
func (c *checker) filePath(at *field.Path, name string) {
	c.present(at, name)
	c.descendingPath(at, name)
	if strings.HasPrefix(name, "..") && !strings.HasPrefix(name, "../") {
		c.invalid(at, name, "must not start with '..'")
	}
}

func (c *checker) fileMode(at *field.Path, mode *int32) {
	if mode != nil && outside(*mode, 0, 0o777) {
		c.invalid(at, *mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func (c *checker) keysToPaths(sourceAt *field.Path, items []corev1.KeyToPath) {
	for i, item := range items {
		at := sourceAt.Child("items").Index(i)
		c.present(at.Child("key"), item.Key)
		c.filePath(at.Child("path"), item.Path)
		c.fileMode(at.Child("mode"), item.Mode)
	}
}

func (c *checker) downwardFiles(at *field.Path, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		c.filePath(at.Child("path"), file.Path)
		switch {
		case file.FieldRef != nil:
			c.fieldRef(at.Child("fieldRef"), file.FieldRef, volumeFields)
			if file.ResourceFieldRef != nil {
				c.invalid(at, "resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
			}
		case file.ResourceFieldRef == nil:
			c.required(at, "one of fieldRef and resourceFieldRef is required")
		case c.present(at.Child("resourceFieldRef", "containerName"), file.ResourceFieldRef.ContainerName):
			c.resourceRef(at.Child("resourceFieldRef"), file.ResourceFieldRef)
		}
		c.fileMode(at.Child("mode"), file.Mode)
	}
}

func (c *checker) projections(volumeAt *field.Path, sources []corev1.VolumeProjection) {
	taken := map[string]bool{}
	claimPath := func(owner, name string) {
		if name != "" && taken[name] {
			c.invalid(volumeAt, owner, "conflicting duplicate paths")
		}
		taken[name] = true
	}
	keys := func(at *field.Path, name string, items []corev1.KeyToPath) {
		c.present(at.Child("name"), name)
		c.keysToPaths(at, items)
		for _, item := range items {
			claimPath(name, item.Path)
		}
	}
	for i, source := range sources {
		at := volumeAt.Child("sources").Index(i)
		if source.Secret != nil {
			keys(at.Child("secret"), source.Secret.Name, source.Secret.Items)
		}
		if source.ConfigMap != nil {
			keys(at.Child("configMap"), source.ConfigMap.Name, source.ConfigMap.Items)
		}
		if source.DownwardAPI != nil {
			c.downwardFiles(at.Child("downwardAPI"), source.DownwardAPI.Items)
			for _, file := range source.DownwardAPI.Items {
				claimPath(file.Path, file.Path)
			}
		}
		if token := source.ServiceAccountToken; token != nil {
			if lifetime := token.ExpirationSeconds; lifetime != nil && *lifetime < 600 {
				c.invalid(at.Child("serviceAccountToken", "expirationSeconds"), *lifetime,
					"may not specify a duration less than 10 minutes")
			} else if lifetime != nil && *lifetime > 1<<32 {
				c.invalid(at.Child("serviceAccountToken", "expirationSeconds"), *lifetime,
					"may not specify a duration larger than 2^32 seconds")
			}
			c.filePath(volumeAt.Child("path"), token.Path)
		}
		if len(sourcesOf(&source)) > 1 {
			c.forbidden(at, onlyOneVolumeType+" per source")
		}
	}
}
