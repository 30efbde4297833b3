package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// loadImages stores the archives' images and returns their names. An archive that no container
// uses is an error, since the drill would then pass on some other build.
func loadImages(ctx context.Context, archives []string, sets ...*manifest.Set) (names []string, err error) {
	used := imagesIn(sets)
	for _, archive := range archives {
		loaded, err := loadArchive(ctx, archive)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(loaded, func(name string) bool { return slices.Contains(used, fullImageName(name)) }) {
			return nil, fmt.Errorf("--image %s holds %s, which no container uses; the files use %s. "+
				"Tag the image with one of those names, or change the files",
				archive, strings.Join(loaded, ", "), strings.Join(used, ", "))
		}
		names = append(names, loaded...)
	}
	return names, nil
}

func imagesIn(sets []*manifest.Set) (names []string) {
	for _, set := range sets {
		if set == nil {
			continue
		}
		for _, document := range set.Documents {
			if spec, _ := kube.PodSpec(document.Typed()); spec != nil {
				for container := range kube.Containers(spec) {
					names = append(names, fullImageName(container.Image))
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func fullImageName(reference string) string {
	if name, err := image.ParseName(reference); err == nil {
		return name.String()
	}
	return reference
}

// loadArchive runs `image load` as a program, since an ordinary user needs a user namespace for it.
func loadArchive(ctx context.Context, archive string) (names []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var complaint strings.Builder
	command := exec.CommandContext(ctx, self, "image", "load", "--output=json", "--", archive)
	command.Stderr = &complaint
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("--image: %s (%w)", strings.TrimSpace(complaint.String()), err)
	}
	err = json.Unmarshal(out, &names)
	return names, err
}
