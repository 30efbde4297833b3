package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

// saveSettles lets an editor finish a save that takes several steps.
const saveSettles = 150 * time.Millisecond

// savedFiles notices saves to files and in directories.
type savedFiles struct {
	*fsnotify.Watcher
	inputs map[string]bool
}

func watchFiles(inputs []string) (*savedFiles, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("--watch: %w", err)
	}
	files := &savedFiles{watcher, map[string]bool{}}
	if err := files.add(inputs); err != nil {
		watcher.Close()
		return nil, err
	}
	return files, nil
}

// add watches a file through its directory, since editors save by replacing it.
func (f *savedFiles) add(inputs []string) error {
	for _, input := range inputs {
		path, err := filepath.Abs(input)
		if err != nil {
			return err
		}
		f.inputs[path] = true
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			path = filepath.Dir(path)
		}
		if err := f.Add(path); err != nil {
			return fmt.Errorf("--watch %s: %w", input, err)
		}
	}
	return nil
}

func (f *savedFiles) concerns(event fsnotify.Event) bool {
	isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(event.Name))
	inInputDir := isManifest && f.inputs[filepath.Dir(event.Name)]
	isInput := f.inputs[event.Name] || inInputDir
	return isInput && event.Op != fsnotify.Chmod
}

// applyOnSave applies the files again after each save. A fault is reported, and what runs keeps running.
func (up *upCommand) applyOnSave(ctx context.Context, config *rest.Config, files *savedFiles) {
	var settled <-chan time.Time
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case event := <-files.Events:
			if files.concerns(event) {
				settled = time.After(saveSettles)
			}
		case err = <-files.Errors:
		case <-settled:
			err = up.applyAgain(ctx, config, files)
		}
		if err != nil && ctx.Err() == nil {
			fmt.Fprintln(up.err, "evenkeel:", textsafe.Block(err.Error()))
		}
	}
}

func (up *upCommand) applyAgain(ctx context.Context, config *rest.Config, files *savedFiles) error {
	set, err := up.read(ctx)
	if err != nil {
		return err
	}
	if err := files.add(set.Inputs); err != nil {
		return err
	}
	return up.apply(ctx, config, set)
}
