package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
)

const (
	parallelDownloads = 3
	progressInterval  = time.Second
)

// Progress counts the bytes of the layers that a pull has to download.
type Progress struct{ Done, Total int64 }

// Pull asks the registry what ref is now, and downloads what the store lacks of it.
// It tries mirrors first, and at each place the credentials that fit, the user's Docker login, and none.
// progress may be nil. It is called at most once a second, and not at all by a shorter pull.
func (s *Store) Pull(
	ctx context.Context, ref string, credentials []Credential, progress func(Progress),
) (Image, error) {
	name, err := ParseName(ref)
	if err != nil {
		return Image{}, err
	}
	var img Image
	err = s.change(ctx, func(w *workDir, c config) error {
		var failures []string
		for _, place := range c.endpoints(name) {
			img, err = s.pullFrom(ctx, w, c, place, name, credentials, progress)
			if err == nil || ctx.Err() != nil {
				return err
			}
			if place.mirror {
				failures = append(failures, fmt.Sprintf("mirror %s: %v", place.host, err))
			}
		}
		if failures != nil {
			return fmt.Errorf("%w (before that, %s)", err, strings.Join(failures, "; "))
		}
		return err
	})
	return img, err
}

func (s *Store) pullFrom(
	ctx context.Context,
	w *workDir,
	c config,
	place endpoint,
	name Name,
	credentials []Credential,
	progress func(Progress),
) (Image, error) {
	transport, err := s.newTransport(c, place)
	if err != nil {
		return Image{}, err
	}
	defer transport.CloseIdleConnections()
	stored := s.reusable(w, name)
	repo, raw, err := s.connect(ctx, transport, place, name, credentials, stored.Digest)
	if errors.Is(err, errUnchanged) {
		return stored, nil
	}
	if err != nil {
		return Image{}, fmt.Errorf("failed to resolve reference %q: %w", name, err)
	}
	p, err := planImage(ctx, repo, raw)
	if err != nil {
		return Image{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	d := &downloads{
		from: repo, dir: w.path, layers: p.layers, limit: c.maxImageSize(), report: progress, reported: time.Now(),
	}
	defer d.discard()
	defer cancel()
	added, err := s.add(ctx, w, c, p, digestOf(raw), []Name{name},
		func(missing []int) func(int) (io.ReadCloser, error) {
			return d.start(ctx, missing)
		})
	if err != nil {
		return Image{}, err
	}
	return added[0], nil
}

// reusable returns the stored image of a name if a new pull would store it in the same form, or else the zero Image.
func (s *Store) reusable(w *workDir, name Name) Image {
	img, found, _ := s.Get(name.String()) // a pull mends a damaged record
	if !found || img.Volumes == nil {
		return Image{}
	}
	form := ""
	if !w.canChown() {
		form = flatSuffix
	}
	if files.OnOverlay(w.path) {
		form += mergedSuffix
	}
	for _, layer := range img.Layers {
		_, err := os.Stat(layer)
		if err != nil || strings.TrimLeft(layerKey(layer), "0123456789abcdef") != form {
			return Image{}
		}
	}
	return img
}

// downloads fetches layers side by side while earlier ones are unpacked.
// A layer is unpacked only once its digest has been checked.
type downloads struct {
	from    source
	dir     string
	layers  []v1.Descriptor
	limit   int64
	workers sync.WaitGroup
	results map[int]*download

	mu       sync.Mutex
	progress Progress
	report   func(Progress)
	reported time.Time
}

type download struct {
	done chan struct{}
	file *os.File
	err  error
}

func (d *downloads) start(ctx context.Context, missing []int) func(int) (io.ReadCloser, error) {
	d.results = map[int]*download{}
	queue := make(chan int, len(missing))
	for _, i := range missing {
		if size := d.layers[i].Size; size < 0 || size > d.limit-d.progress.Total {
			return func(int) (io.ReadCloser, error) { return nil, errTooLarge }
		}
		d.progress.Total += d.layers[i].Size
		d.results[i] = &download{done: make(chan struct{})}
		queue <- i
	}
	close(queue)
	for range parallelDownloads {
		d.workers.Go(func() {
			for i := range queue {
				result := d.results[i]
				result.file, result.err = d.fetch(ctx, d.layers[i])
				close(result.done)
			}
		})
	}
	return func(i int) (io.ReadCloser, error) {
		result := d.results[i]
		<-result.done
		return result.file, result.err
	}
}

// fetch returns the blob in a file without a name, which even a killed process cannot leave behind.
func (d *downloads) fetch(ctx context.Context, layer v1.Descriptor) (*os.File, error) {
	blob, err := d.from.blob(ctx, layer.Digest)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	file, err := unnamedFile(d.dir)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash, d), io.LimitReader(blob, layer.Size))
	got := v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", hash.Sum(nil))}
	// The registry client checks the digest too, but its error is less clear.
	readAll := err == nil || size == layer.Size
	if readAll && got != layer.Digest {
		err = corrupt(got)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, withoutPath(err)
	}
	return file, nil
}

func unnamedFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Write counts downloaded bytes.
func (d *downloads) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.Done += int64(len(p))
	if d.report != nil && time.Since(d.reported) >= progressInterval {
		d.reported = time.Now()
		d.report(d.progress)
	}
	return len(p), nil
}

// discard waits for the workers, whose context has ended, and frees what nobody unpacked.
func (d *downloads) discard() {
	d.workers.Wait()
	for _, result := range d.results {
		if result.file != nil {
			result.file.Close()
		}
	}
}
