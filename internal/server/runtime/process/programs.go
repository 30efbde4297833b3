package process

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/boot"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
)

// programs is what a container needs of the host beyond the system directories.
type programs struct {
	// main is what to execute. If the host lacks it, the container may yet have it.
	main     string
	binds    []boot.Bind
	pathDirs []string

	volumes []runtime.Mount
	dataDir string
	seen    []string
}

func findPrograms(process confine.Process, volumes []runtime.Mount, dataDir string) *programs {
	p := &programs{main: process.Argv[0], volumes: volumes, dataDir: dataDir}
	search, _ := process.Getenv("PATH")
	if search == driver.DefaultPath {
		search = os.Getenv("PATH") + ":" + search
	}
	if path := lookUp(p.main, search); path != "" && p.main != "evenkeel" && !p.inVolume(path) {
		p.main = p.addCommand(path)
	}
	for _, word := range commandWords(process.Argv)[1:] {
		if word != "evenkeel" && !strings.Contains(word, "/") && lookUp(word, driver.DefaultPath) == "" {
			if path := lookUp(word, search); path != "" {
				p.addCommand(path)
			}
		}
	}
	return p
}

// commandWords returns the program, and if that is a shell with -c, the words of its script.
func commandWords(argv []string) []string {
	const maxWords = 200
	words := []string{filepath.Clean(argv[0])}
	if !slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, filepath.Base(argv[0])) {
		return words
	}
	for _, arg := range argv[1:] {
		for word := range strings.FieldsFuncSeq(arg, func(r rune) bool {
			return strings.ContainsRune(" \t\n;&|()`\"'", r)
		}) {
			if len(words) < maxWords && !strings.ContainsAny(word[:1], "-$<>") && !slices.Contains(words, word) {
				words = append(words, word)
			}
		}
	}
	return words
}

// lookUp finds a program on the host by name or absolute path, or returns "".
func lookUp(program, search string) string {
	candidates := []string{filepath.Clean(program)}
	if !strings.Contains(program, "/") {
		candidates = filepath.SplitList(search)
		for i, dir := range candidates {
			candidates[i] = filepath.Join(dir, program)
		}
	}
	for _, path := range candidates {
		info, err := os.Stat(path)
		if err == nil && filepath.IsAbs(path) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// addCommand makes a program runnable by its name, and returns its path in the container.
func (p *programs) addCommand(path string) string {
	if p.underVolume(path) && !p.private(path) {
		moved := ownBinDir + "/" + filepath.Base(path)
		p.binds = append(p.binds, boot.Bind{Source: path, Destination: moved, ReadOnly: true})
		return moved
	}
	p.add(path)
	dir := filepath.Dir(path)
	if !slices.Contains(filepath.SplitList(driver.DefaultPath), dir) && !slices.Contains(p.pathDirs, dir) {
		p.pathDirs = append(p.pathDirs, dir)
	}
	return path
}

// add shows a program, what it links to, and its interpreter.
func (p *programs) add(path string) {
	if path == "" || slices.Contains(p.seen, path) {
		return
	}
	p.seen = append(p.seen, path)
	for _, part := range installation(path) {
		_, err := os.Stat(part)
		if err == nil && !inSystemDir(part) && !p.shows(part) && !p.underVolume(part) && !p.private(part) {
			p.binds = append(p.binds, boot.Bind{Source: part, Destination: part, ReadOnly: true})
		}
	}
	if link, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(link) {
			link = filepath.Join(filepath.Dir(path), link)
		}
		p.add(lookUp(link, ""))
		return
	}
	switch words := interpreter(path); {
	case len(words) > 1 && filepath.Base(words[0]) == "env":
		if found := lookUp(words[1], os.Getenv("PATH")); found != "" {
			p.addCommand(found)
		}
	case len(words) > 0:
		p.add(lookUp(words[0], ""))
	}
}

// interpreter returns the words of a script's #! line.
func interpreter(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	if line, isScript := strings.CutPrefix(line, "#!"); isScript {
		return strings.Fields(line)
	}
	return nil
}

// installation lists what a program needs around it. In PREFIX/bin that is the
// prefix's programs and libraries, but not the settings and keys kept beside them.
func installation(program string) []string {
	dir := filepath.Dir(program)
	prefix := filepath.Dir(dir)
	home, _ := os.UserHomeDir()
	if slices.Contains([]string{"/", "/root", "/tmp", home}, prefix) || filepath.Dir(prefix) == "/home" {
		return []string{program}
	}
	switch filepath.Base(dir) {
	case "shims": // a version manager, which finds the real program itself
		return []string{prefix}
	case "bin", "sbin":
		parts := []string{"bin", "sbin", "lib", "lib64", "libexec", "conf", "ssl", "pyvenv.cfg"}
		if filepath.Base(prefix) != ".local" {
			parts = append(parts, "share")
		}
		for i, part := range parts {
			parts[i] = filepath.Join(prefix, part)
		}
		return parts
	}
	return []string{program}
}

// shows reports whether a bind makes path visible.
func (p *programs) shows(path string) bool {
	return slices.ContainsFunc(p.binds, func(b boot.Bind) bool { return mounts.Within(path, b.Destination) })
}

// private reports whether path is the cluster's own, or only means something to the server.
func (p *programs) private(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err != nil || mounts.Within(resolved, p.dataDir) || mounts.Within(path, "/proc")
}

func (p *programs) underVolume(path string) bool {
	return slices.ContainsFunc(p.volumes, func(v runtime.Mount) bool { return mounts.Within(path, v.Destination) })
}

// inVolume reports whether a volume supplies path.
func (p *programs) inVolume(path string) bool {
	return slices.ContainsFunc(p.volumes, func(v runtime.Mount) bool {
		_, err := os.Lstat(v.Source + strings.TrimPrefix(path, v.Destination))
		return mounts.Within(path, v.Destination) && err == nil
	})
}
