package manifest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var errChartTooLarge = fmt.Errorf("the chart is larger than the limit of %d MiB", maxFileSize>>20)

// chartLoader reads a chart's text, within one limit for all of it.
type chartLoader struct {
	*Chart
	room int64
}

// load fills Files and Packaged, and returns the files and directories that the chart consists of.
func (c *Chart) load() (inputs []string, _ error) {
	l := &chartLoader{c, maxFileSize}
	if c.Packed {
		data, err := readBounded(c.Path)
		if err == nil {
			err = l.unpack(data, l.add)
		}
		return []string{c.Path}, err
	}
	var others []string
	err := fs.WalkDir(os.DirFS(c.Path), ".", func(inner string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if inner != "." && entry.IsDir() && !isChartPart(inner) {
			return fs.SkipDir
		}
		name := filepath.Join(c.Path, inner)
		info, err := os.Stat(name)
		isFile := err == nil && info.Mode().IsRegular()
		wanted := isChartText(inner) || isDependency(inner)
		if inner != "." && !wanted && path.Base(inner) != "templates" {
			others = append(others, inner)
			return nil
		}
		inputs = append(inputs, name)
		if !isFile {
			return nil
		}
		l.room -= info.Size()
		if l.room <= 0 {
			return errChartTooLarge
		}
		data, err := readBounded(name)
		if err != nil {
			return err
		}
		return l.add(inner, data)
	})
	return append(inputs, c.mentioned(others)...), err
}

// mentioned picks the paths that a template may read with .Files. A log that is kept beside the chart is no input.
func (c *Chart) mentioned(others []string) (paths []string) {
	var readers strings.Builder
	for _, text := range c.Files {
		if strings.Contains(text, ".Files") {
			readers.WriteString(text)
		}
	}
	for _, inner := range others {
		top, _, _ := strings.Cut(inner, "/")
		if strings.Contains(readers.String(), `"`+top) {
			paths = append(paths, filepath.Join(c.Path, inner))
		}
	}
	return paths
}

func (l *chartLoader) add(inner string, data []byte) error {
	if isChartText(inner) {
		l.Files[inner], _ = decodeText(data) // Helm judges the chart's own files
	}
	if !isDependency(inner) {
		return nil
	}
	name := strings.TrimSuffix(path.Base(inner), ".tgz")
	if at := archiveVersion.FindStringIndex(name); at != nil {
		name = name[:at[0]]
	}
	err := l.unpack(data, func(file string, data []byte) error {
		if isChartText(file) {
			l.Packaged[path.Join("charts", name, file)], _ = decodeText(data)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", inner, err)
	}
	return nil
}

var archiveVersion = regexp.MustCompile(`-v?\d+\.\d+`)

func isDependency(inner string) bool { return path.Dir(inner) == "charts" && path.Ext(inner) == ".tgz" }

func isChartPart(dir string) bool {
	return !strings.HasPrefix(path.Base(dir), ".") && path.Base(dir) != "node_modules"
}

func isChartText(inner string) bool {
	inFolder := func(folder string) bool { return slices.Contains(strings.Split(path.Dir(inner), "/"), folder) }
	return inFolder("templates") || inFolder("crds") || path.Base(inner) == "values.yaml" || inner == chartFile
}

// unpack gives each file of a chart's archive to add, by its path in the chart.
func (l *chartLoader) unpack(packed []byte, add func(inner string, data []byte) error) error {
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return errors.New("it is not a chart archive; make one with `helm package`")
	}
	bounded := &io.LimitedReader{R: unpacked}
	for archive := tar.NewReader(bounded); ; {
		bounded.N = l.room
		header, err := archive.Next()
		var data []byte
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(archive, bounded.N))
		}
		l.room = bounded.N
		switch {
		case l.room <= 0:
			return errChartTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		_, inner, _ := strings.Cut(header.Name, "/")
		if err := add(inner, data); err != nil {
			return err
		}
	}
}
