package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The store's directory holds:
//
//	format            the version below
//	lock              byte-range locks: the records, and each image being added
//	names/HASH.json   one record per name, so that removal needs no free space
//	layers/KEY/fs     an unpacked layer, which appears whole or not at all
//	layers/KEY/layer.json
//	tmp/              work in progress, each directory locked by its owner
const formatVersion = "1"

// DirVariable names the environment variable that moves the store.
const DirVariable = "EVENKEEL_IMAGE_DIR"

// Options are the choices of whoever opens the store.
type Options struct {
	// Dial reaches registries. Nil means this process's own network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// RunOnHost runs a credential helper where it has a network, and returns its exit code.
	// If it is nil or returns errors.ErrUnsupported, the helper is a child of this process.
	RunOnHost func(ctx context.Context, command []string, stdin, stdout, stderr *os.File) (int, error)
	// HelperTimeout is how long a credential helper may take. Zero means 30 seconds.
	HelperTimeout time.Duration
	// ConfigFile holds mirrors and limits. Empty means the user's images.yaml, if there is one.
	ConfigFile string
}

// Store is safe for use by many goroutines and many processes at once.
type Store struct {
	dir     string
	options Options
}

// DefaultDir is where the user's store lives.
func DefaultDir() (string, error) {
	if dir := os.Getenv(DirVariable); dir != "" {
		return dir, nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); data != "" {
		return filepath.Join(data, "evenkeel", "images"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the image store: %w; set %s", err, DirVariable)
	}
	return filepath.Join(home, ".local", "share", "evenkeel", "images"), nil
}

// Open opens the store in dir, or in DefaultDir if dir is empty. It creates nothing until an image is added.
func Open(dir string, options Options) (*Store, error) {
	var err error
	if dir == "" {
		if dir, err = DefaultDir(); err != nil {
			return nil, err
		}
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	version, err := os.ReadFile(filepath.Join(dir, "format"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("open the image store: %w", err)
	}
	if found := strings.TrimSpace(string(version)); err == nil && found != formatVersion {
		return nil,
			fmt.Errorf("the image store %s has format %q, and this evenkeel reads format %s; upgrade evenkeel, "+
				"or set %s to another directory",
				dir, found, formatVersion, DirVariable)
	}
	return &Store{dir: dir, options: options}, nil
}

// Dir is the store's directory.
func (s *Store) Dir() string { return s.dir }

// Get finds an image by tag or by digest.
func (s *Store) Get(ref string) (Image, bool, error) {
	name, err := ParseName(ref)
	if err != nil {
		return Image{}, false, err
	}
	img, err := s.readRecord(s.recordPath(name.String()))
	if errors.Is(err, fs.ErrNotExist) {
		return Image{}, false, nil
	}
	return img, err == nil, err
}

// List returns each tag, and each digest that no tag leads to, sorted by name.
func (s *Store) List() ([]Image, error) {
	all, err := s.records()
	if err != nil {
		return nil, err
	}
	tagged := taggedDigests(all)
	return slices.DeleteFunc(all, func(i Image) bool { return tagged[i.Name] }), nil
}

func taggedDigests(images []Image) map[string]bool {
	tagged := map[string]bool{}
	for _, img := range images {
		if img.Tagged() {
			tagged[img.RepoDigest] = true
		}
	}
	return tagged
}

func (s *Store) records() ([]Image, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "names"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var images []Image
	for _, entry := range entries {
		img, err := s.readRecord(filepath.Join(s.dir, "names", entry.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed since the listing
		}
		if err != nil {
			return nil, err
		}
		images = append(images, img)
	}
	slices.SortFunc(images, func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
	return images, nil
}

func (s *Store) recordPath(name string) string {
	return filepath.Join(s.dir, "names", fmt.Sprintf("%x.json", sha256.Sum256([]byte(name))))
}

func (s *Store) readRecord(path string) (Image, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Image{}, err
	}
	var img Image
	if err := json.Unmarshal(data, &img); err != nil {
		return Image{}, fmt.Errorf("the image record %s is damaged; delete it and fetch the image again: %w", path, err)
	}
	for i, layer := range img.Layers {
		img.Layers[i] = filepath.Join(s.dir, layer)
	}
	return img, nil
}
