package doctor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/oci"
)

// trialLayer makes an empty layer under the keeper's directory, which the keeper clears.
func trialLayer(dataDir string) (string, error) {
	layer := filepath.Join(keeper.RunDir(dataDir), "layer", "fs")
	return layer, os.MkdirAll(layer, 0o755)
}

// checkOverlay mounts a root as a container gets it. Layers alone can be mounted where a writable one cannot.
func checkOverlay(dataDir string) Check {
	check := Check{
		Name: "overlay", Status: Limited, Effect: "images cannot run",
		Remedy: "use Linux 5.12 or later with `sudo modprobe overlay`, " +
			"and keep the data directory and TMPDIR on a local file system",
	}
	fine := "layers can be mounted"
	if files.OnOverlay(dataDir) {
		fine += "; TMPDIR is on overlayfs, so what a container writes outside its volumes is kept in memory"
	}
	layer, err := trialLayer(dataDir)
	if err == nil {
		_, err = oci.MountRoot(filepath.Dir(layer), []string{layer})
	}
	return check.outcome(fine, err)
}

// checkImages starts an empty image with a volume, as another user than root where there is one. To look for the
// program is the launcher's last step, so a launcher that does not find it has done all the rest.
func checkImages(ctx context.Context, containers *driver.Driver, client *keeper.Client) Check {
	check := Check{Name: "image-container", Status: Limited, Effect: "images cannot run"}
	spec := runtime.ContainerSpec{
		ID: runtime.ContainerID{PodUID: trialPod, Name: "image"}, Kind: runtime.OCI, Argv: []string{"absent"},
		Security: runtime.Security{Seccomp: true},
	}
	if !client.Info().Rootless {
		spec.Security.UID, check.Remedy = new(int64(1000)), "in a container: "+containerRemedy
	}
	layer, err := trialLayer(client.DataDir())
	if err != nil {
		return check.outcome("", err)
	}
	spec.Layers, spec.Mounts = []string{layer}, []runtime.Mount{{Source: layer, Destination: "/volume"}}
	_, err = containers.Start(ctx, spec)
	if err != nil && strings.Contains(err.Error(), "executable file not found") {
		return check.outcome("a container was set up from an image", nil)
	}
	return check.outcome("", cmp.Or(err, errors.New("the launcher did not say that an empty image has no program")))
}
