package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// noticeName matches the files in which a module states its terms.
var noticeName = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents)([-._][\w.-]+)?$`)

// linked is a package as `go list` describes it. Module is nil for the standard library.
type linked struct {
	Dir, Root string
	Module    *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// notices quotes the terms of every module that the commands in dir link on any of the platforms.
// It fails for a module that states none.
func notices(dir string, platforms []platform) ([]byte, error) {
	// For each module, its root and the directories of its linked packages.
	roots, dirs := map[string]string{}, map[string][]string{}
	for _, target := range platforms {
		listing, err := runGo(dir, target, "list", "-deps", "-json=Dir,Root,Module", "./cmd/...")
		if err != nil {
			return nil, err
		}
		for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
			var p linked
			if err := decoder.Decode(&p); err != nil {
				return nil, err
			}
			name, root := "The Go standard library", p.Root
			if p.Module != nil && p.Module.Main {
				continue
			}
			if p.Module != nil {
				name, root = p.Module.Path+" "+p.Module.Version, p.Module.Dir
			}
			roots[name], dirs[name] = root, append(dirs[name], p.Dir)
		}
	}

	text := []byte("evenkeel is built with the software below. These are the notices of that software, " +
		"and say nothing of evenkeel's own terms.\n")
	for _, name := range slices.Sorted(maps.Keys(roots)) {
		files := noticeFiles(roots[name], dirs[name])
		if len(files) == 0 {
			return nil, fmt.Errorf("%s has no licence file in %s", name, roots[name])
		}
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(roots[name], file))
			if err != nil {
				return nil, err
			}
			rule := strings.Repeat("=", 80)
			text = fmt.Appendf(text, "\n%s\n%s: %s\n%[1]s\n\n%[4]s\n",
				rule, name, filepath.ToSlash(file), bytes.TrimSpace(content))
		}
	}
	return text, nil
}

// noticeFiles looks from each package up to the root, since code that a module has copied keeps its own terms.
func noticeFiles(root string, packages []string) []string {
	found, seen := map[string]bool{}, map[string]bool{}
	for _, dir := range packages {
		for ; strings.HasPrefix(dir, root) && !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			entries, _ := os.ReadDir(dir) // go list has just read it
			for _, entry := range entries {
				name := entry.Name()
				if !entry.IsDir() && noticeName.MatchString(name) && filepath.Ext(name) != ".go" {
					relative, _ := filepath.Rel(root, filepath.Join(dir, name))
					found[relative] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}
