package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// ConfigVariable names the environment variable that points at the configuration file.
const ConfigVariable = "EVENKEEL_IMAGE_CONFIG"

const defaultMaxImageSize = 64 << 30

// config is images.yaml. It is read for each pull, so a change needs no restart.
type config struct {
	MaxImageSize resource.Quantity         `json:"maxImageSize"`
	Registries   map[string]registryConfig `json:"registries"`

	file string
}

type registryConfig struct {
	Mirrors   []string `json:"mirrors"`
	PlainHTTP bool     `json:"plainHTTP"`
	CAFile    string   `json:"caFile"`
}

func (s *Store) readConfig() (config, error) {
	c := config{file: cmp.Or(s.options.ConfigFile, os.Getenv(ConfigVariable))}
	optional := c.file == ""
	if optional {
		dir, err := os.UserConfigDir()
		if err != nil {
			return config{file: "the file that " + ConfigVariable + " names"}, nil
		}
		c.file = filepath.Join(dir, "evenkeel", "images.yaml")
	}
	data, err := os.ReadFile(c.file)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return c, fmt.Errorf("read the image configuration: %w", err)
	}
	if err := yaml.UnmarshalStrict(data, &c); err != nil {
		return c, fmt.Errorf("%s: %w", c.file, err)
	}
	if c.MaxImageSize.Sign() < 0 {
		return c, fmt.Errorf("%s: maxImageSize: %s is negative; write a size such as 20Gi", c.file, &c.MaxImageSize)
	}
	for host, registry := range c.Registries {
		for i, mirror := range registry.Mirrors {
			u, err := url.Parse(mirror)
			if err != nil || u.Host == "" || !slices.Contains([]string{"https", "http"}, u.Scheme) {
				return c, fmt.Errorf("%s: registries[%s].mirrors[%d]: %q is not an address such as "+
					"https://mirror.example.com", c.file, host, i, mirror)
			}
		}
	}
	return c, nil
}

func (c config) maxImageSize() int64 {
	const ceiling = 1 << 60 // leaves room to add to the limit without overflow
	if c.MaxImageSize.CmpInt64(ceiling) > 0 {
		return ceiling
	}
	return cmp.Or(c.MaxImageSize.Value(), defaultMaxImageSize)
}
