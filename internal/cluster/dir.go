package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// DirVariable names the environment variable that chooses the data directory.
const DirVariable = "EVENKEEL_DATA_DIR"

// The lasting parts of a data directory. The rest is logs and the state of running pods.
const (
	SettingsFile = "cluster.json"
	StoreFile    = "store.db"
	KeysDir      = "pki"
	VolumesDir   = "volumes"
)

// Dir is the absolute path of a cluster's data directory.
type Dir string

// ChooseDir returns the directory given, or else the environment's, or else the user's default.
func ChooseDir(given string) (Dir, error) {
	given = cmp.Or(given, os.Getenv(DirVariable))
	if given == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("no place for the data directory (%w); give --data-dir", err)
			}
			state = filepath.Join(home, ".local", "state")
		}
		given = filepath.Join(state, "evenkeel")
	}
	absolute, err := filepath.Abs(given)
	return Dir(absolute), err
}

// Name is the cluster's name in a kubeconfig. It differs between directories, so that all can be merged into one file.
func (d Dir) Name() string {
	if strings.HasSuffix(string(d), filepath.Join("state", "evenkeel")) {
		return "evenkeel"
	}
	return fmt.Sprintf("evenkeel-%08x", crc32.ChecksumIEEE([]byte(d)))
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

func (d Dir) settings() string { return d.path(SettingsFile) }

// Kubeconfig is the path of the administrator's kubeconfig.
func (d Dir) Kubeconfig() string { return d.path("kubeconfig") }

// Store is the path of the file that holds the objects.
func (d Dir) Store() string { return d.path(StoreFile) }

// Keys is the directory of the certificate authority and the token key.
func (d Dir) Keys() string { return d.path(KeysDir) }

// Timelines is the directory of the pods' records.
func (d Dir) Timelines() string { return d.path("timeline") }

// Volumes is the directory of the claims' data.
func (d Dir) Volumes() string { return d.path(VolumesDir) }

// Log is the path of the keeper's and the server's own log.
func (d Dir) Log() string { return d.path("evenkeel.log") }

// AccessLog is the path of the log of requests to the Ingress.
func (d Dir) AccessLog() string { return d.path("access.log") }

// Exists reports whether a cluster was ever started in the directory.
func (d Dir) Exists() bool {
	return slices.ContainsFunc([]string{d.settings(), d.Store()}, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// Claim makes the directory, for its owner alone. It refuses one that holds
// other files, since `down --purge` would delete them.
func (d Dir) Claim() error {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	foreign := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != "lost+found" })
	if foreign >= 0 && !d.Exists() {
		return fmt.Errorf("%s holds other files (%s) and is not a data directory; give --data-dir a new or empty one",
			d, entries[foreign].Name())
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	return os.Chmod(string(d), 0o700)
}

// AdminConfig reads the administrator's kubeconfig.
func (d Dir) AdminConfig() (*clientcmdapi.Config, error) {
	config, err := clientcmd.LoadFromFile(d.Kubeconfig())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no cluster in %s; start one with `evenkeel up`", d)
	}
	return config, err
}

// WriteAdminConfig replaces the administrator's kubeconfig.
func (d Dir) WriteAdminConfig(config *clientcmdapi.Config) error {
	data, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return replaceFile(d.Kubeconfig(), data)
}

// RESTConfig reaches the cluster as its administrator, with no client-side rate limit.
func (d Dir) RESTConfig() (*rest.Config, error) {
	admin, err := d.AdminConfig()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*admin, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Kubeconfig(), err)
	}
	config.QPS = -1
	return config, nil
}

// replaceFile leaves either the old content or the new, whatever happens.
func replaceFile(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		os.Remove(draft.Name())
		return err
	}
	return os.Rename(draft.Name(), path)
}
