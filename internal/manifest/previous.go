package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const maxRevisionSize = 2 << 30

// Previous is an earlier release: as it was installed, and as a rollback restores it.
type Previous struct {
	Installed *Set
	// Rollback is nil unless the release has a chart, and so is rolled back by Helm.
	Rollback *Set
}

// ReadPrevious reads the release that the source replaces. from holds its paths or, if it is one
// name that no file has, the git revision at which to read the source's own paths and values files.
func (s Source) ReadPrevious(ctx context.Context, from []string) (Previous, error) {
	if len(from) == 1 && !exists(from[0]) {
		return s.readRevision(ctx, from[0])
	}
	return s.WithPaths(from).readAsPrevious(ctx)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (s Source) readAsPrevious(ctx context.Context) (previous Previous, err error) {
	previous.Installed, err = s.Read(ctx, nil)
	if err == nil && len(previous.Installed.Charts) > 0 {
		previous.Rollback, err = previous.Installed.For(ctx, Rollback)
	}
	return previous, err
}

// revision is a commit whose files have been written to a temporary directory.
type revision struct {
	name string
	// top is the root of the user's work tree, and dir that of the copy.
	top, dir string
	warnings []string
}

func (s Source) readRevision(ctx context.Context, name string) (Previous, error) {
	if len(s.Paths) == 0 || slices.Contains(s.Paths, "-") {
		return Previous{}, fmt.Errorf("%s is not a file, and standard input has no git revisions; give -f a path", name)
	}
	temporary, err := os.MkdirTemp("", "evenkeel-revision-")
	if err != nil {
		return Previous{}, err
	}
	defer os.RemoveAll(temporary)
	rev := &revision{name: name, dir: filepath.Join(absolute(temporary), "tree")}
	if err := rev.export(ctx, s.Paths[0]); err != nil {
		return Previous{}, err
	}
	s.Values = rev.versionsOf(ctx, s.Values)
	paths := rev.versionsOf(ctx, s.Paths)
	if !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, rev.dir) }) {
		return Previous{}, fmt.Errorf("the revision %s does not have %s; give the path of the previous release instead",
			name, strings.Join(s.Paths, " or "))
	}
	previous, err := s.WithPaths(paths).readAsPrevious(ctx)
	if err != nil && strings.Contains(err.Error(), unbuiltDependencies) {
		return Previous{}, fmt.Errorf("the chart at %s has dependencies that are not in git, and that differ from "+
			"those built here; check it out with `git worktree add`, run `helm dependency build` there, "+
			"and give that path", name)
	}
	if err != nil {
		return Previous{}, errors.New(rev.display(err.Error()))
	}
	previous.Installed.Warnings = append(previous.Installed.Warnings, rev.warnings...)
	rev.rename(previous.Installed)
	if previous.Rollback != nil {
		rev.rename(previous.Rollback)
	}
	return previous, nil
}

func git(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	// Either setting would make git write in the repository.
	common := []string{"-C", dir, "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"}
	output, complaint, err := runProgram(ctx, env, "git", append(common, args...)...)
	if _, exited := errors.AsType[*exec.ExitError](err); exited && complaint != "" {
		err = errors.New(complaint)
	}
	return strings.TrimSuffix(string(output), "\n"), err
}

// export writes out the whole revision of the repository that holds near, since files may refer to each other.
func (r *revision) export(ctx context.Context, near string) (err error) {
	if strings.HasPrefix(r.name, "-") {
		return fmt.Errorf("%s is not a file, and a git revision cannot start with a hyphen", r.name)
	}
	near = absolute(near)
	if info, err := os.Stat(near); err != nil || !info.IsDir() {
		near = filepath.Dir(near)
	}
	r.top, err = git(ctx, near, nil, "rev-parse", "--show-toplevel")
	if err != nil {
		return fmt.Errorf("%s is not a file, and git cannot look for such a revision: %w", r.name, err)
	}
	commit, err := git(ctx, r.top, nil, "rev-parse", "--verify", "--quiet", "--end-of-options", r.name+"^{commit}")
	if err != nil {
		return fmt.Errorf("%s is neither a file nor a revision of %s; in a shallow clone, `git fetch` it first",
			r.name, r.top)
	}
	if err := r.checkSize(ctx, commit); err != nil {
		return err
	}
	// An index of its own leaves the user's alone. `git archive` would leave out files marked export-ignore.
	env := []string{"GIT_INDEX_FILE=" + r.dir + ".index", "GIT_LFS_SKIP_SMUDGE=1"}
	if _, err := git(ctx, r.top, env, "read-tree", "--no-sparse-checkout", commit); err != nil {
		return err
	}
	_, err = git(ctx, r.top, env, "checkout-index", "--all", "--prefix="+r.dir+"/")
	return err
}

func (r *revision) checkSize(ctx context.Context, commit string) error {
	listing, err := git(ctx, r.top, nil, "ls-tree", "-r", "--long", commit)
	var total int64
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) > 3 {
			size, _ := strconv.ParseInt(fields[3], 10, 64) // a submodule has none
			total += size
		}
	}
	if total > maxRevisionSize {
		return fmt.Errorf("the revision %s is larger than the limit of %d GiB; check it out, and give that path",
			r.name, maxRevisionSize>>30)
	}
	return err
}

// versionsOf finds each path in the revision. One that git does not track, such as a file of secrets, stays as it is.
func (r *revision) versionsOf(ctx context.Context, paths []string) (versions []string) {
	for _, path := range paths {
		inner, err := filepath.Rel(r.top, absolute(path))
		inside := err == nil && filepath.IsLocal(inner)
		old := filepath.Join(r.dir, inner)
		switch {
		case inside && exists(old):
			r.lendDependencies(path, old)
			versions = append(versions, old)
		case inside && r.tracks(ctx, inner):
			r.warnings = append(r.warnings, path+": left out of the previous release, since it is not in "+r.name)
		default:
			r.warnings = append(r.warnings, path+": not in git, so the previous release gets it as it is now")
			versions = append(versions, path)
		}
	}
	return versions
}

func (r *revision) tracks(ctx context.Context, inner string) bool {
	listed, err := git(ctx, r.top, nil, "--literal-pathspecs", "ls-files", "--", inner)
	return err == nil && listed != ""
}

// lendDependencies gives an old chart the archives that are built in the work tree, if both lock the same ones.
func (r *revision) lendDependencies(chart, old string) {
	lock, err := readBounded(filepath.Join(chart, "Chart.lock"))
	oldLock, oldErr := readBounded(filepath.Join(old, "Chart.lock"))
	if err != nil || oldErr != nil || !bytes.Equal(lock, oldLock) {
		return
	}
	// The root keeps a link in the revision from leading a write out of the copy.
	root, err := os.OpenRoot(r.dir)
	if err != nil {
		return
	}
	defer root.Close()
	inner, _ := filepath.Rel(r.dir, old)
	archives, _ := fs.Glob(os.DirFS(chart), "charts/*.tgz")
	for _, archive := range archives {
		// Helm reports a dependency that is still missing.
		_ = root.MkdirAll(filepath.Join(inner, "charts"), 0o700)
		_ = root.Symlink(absolute(filepath.Join(chart, archive)), filepath.Join(inner, archive))
	}
}

// display spells the copy's paths as git does: "v1.2:chart/values.yaml".
func (r *revision) display(text string) string {
	return strings.NewReplacer(r.dir+"/", r.name+":", r.dir, r.name+":.").Replace(text)
}

func (r *revision) rename(set *Set) {
	for i := range set.Documents {
		set.Documents[i].File = r.display(set.Documents[i].File)
	}
	set.Warnings = slices.DeleteFunc(set.Warnings, func(warning string) bool {
		return strings.Contains(warning, "found symbolic link in path") // from lendDependencies
	})
	for i := range set.Warnings {
		set.Warnings[i] = r.display(set.Warnings[i])
	}
}
