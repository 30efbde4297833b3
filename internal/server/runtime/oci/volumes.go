package oci

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
)

// imageVolumes keeps the image's VOLUMEs writable under a read-only root, as containerd does. Each is
// the root's own directory mounted again, so it starts with the image's files and goes with the container.
func imageVolumes(plan driver.Plan, rootfs string) (volumes []runtime.Mount, _ error) {
	if !plan.Spec.Security.ReadOnlyRoot {
		return nil, nil
	}
	taken := []string{"/proc", "/sys", "/dev"}
	for _, mount := range plan.Mounts {
		taken = append(taken, mount.Destination)
	}
	for _, written := range plan.Spec.ImageVolumes {
		destination := path.Join("/", written)
		covers := func(dir string) bool { return strings.HasPrefix(destination+"/", dir+"/") }
		source, err := securejoin.SecureJoin(rootfs, destination)
		if source == rootfs || slices.ContainsFunc(taken, covers) {
			continue
		}
		if _, absent := os.Stat(source); err == nil && absent != nil {
			err = os.MkdirAll(source, 0o755)
		}
		if err != nil {
			return nil, fmt.Errorf("make the image's volume %s: %w", destination, err)
		}
		volumes = append(volumes, runtime.Mount{Source: source, Destination: destination})
	}
	return volumes, nil
}
