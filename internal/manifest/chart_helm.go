package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

const (
	programTimeout = 2 * time.Minute
	maxComplaint   = 16 << 10
)

// helmTemplate renders the chart with the helm on PATH. It returns what helm printed, and its warnings.
func (c *Chart) helmTemplate(ctx context.Context, operation Operation) (output []byte, warnings string, _ error) {
	if _, err := exec.LookPath("helm"); err != nil {
		return nil, "", errors.New("is a Helm chart, and there is no helm on PATH to render it; " +
			"install Helm (https://helm.sh/docs/intro/install/), or give the output of `helm template` instead")
	}
	// Helm gets copies, so that it reads no URL, splits no name at a comma, and need not know other encodings.
	dir, err := os.MkdirTemp("", "evenkeel-values-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	args := c.helmFlags(operation)
	var names []string
	for i, file := range c.Values {
		copied := filepath.Join(dir, fmt.Sprintf("%d.yaml", i))
		if err := os.WriteFile(copied, []byte(file.Text), 0o600); err != nil {
			return nil, "", err
		}
		args = append(args, "--values="+copied)
		names = append(names, copied, file.Path)
	}
	// An absolute path cannot be taken for a chart in a repository.
	output, complaint, err := runProgram(ctx, nil, "helm", append(args, "--", c.ReleaseName, absolute(c.Path))...)
	complaint = strings.NewReplacer(names...).Replace(complaint)
	if err != nil {
		return nil, "", c.explainHelm(complaint, err)
	}
	return output, complaint, nil
}

func (c *Chart) helmFlags(operation Operation) []string {
	args := []string{"template", "--include-crds", "--skip-tests", "--kube-version=" + version.Kubernetes}
	// Without a cluster Helm knows API groups but not their kinds, which charts ask about too.
	for _, kind := range kube.Kinds() {
		served := kind.GroupVersion().String()
		args = append(args, "--api-versions="+served+","+served+"/"+kind.Kind)
	}
	// Otherwise Helm would take the namespace of the user's current context.
	args = append(args, "--namespace="+c.namespace())
	if operation == Upgrade {
		args = append(args, "--is-upgrade")
	}
	for _, set := range c.Sets {
		args = append(args, "--set="+set)
	}
	return args
}

const unbuiltDependencies = "missing in charts/ directory"

func (c *Chart) explainHelm(complaint string, err error) error {
	complaint, _, _ = strings.Cut(complaint, "\n\nUse --debug flag")
	if _, message, found := strings.Cut("\n"+complaint, "\nError: "); found {
		complaint = message // what comes before it is Helm's log
	}
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case strings.Contains(complaint, unbuiltDependencies):
		return fmt.Errorf("helm cannot render it: %s; run `helm dependency build %s` first", complaint, c.Path)
	case exited && complaint != "":
		return fmt.Errorf("helm cannot render it: %s", complaint)
	}
	return fmt.Errorf("helm cannot render it: %w", err)
}

// runProgram runs helm or git with no shell and no input, and with limits on its time and its output.
func runProgram(ctx context.Context, env []string, name string, args ...string) ([]byte, string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, programTimeout, fmt.Errorf("%s took over %s", name, programTimeout))
	defer cancel()
	stdout := &boundedBuffer{room: maxFileSize, full: func() {
		stop(fmt.Errorf("%s printed more than the limit of %d MiB", name, maxFileSize>>20))
	}}
	stderr := &boundedBuffer{room: maxComplaint, full: func() {}}
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), env...)
	command.Stdout, command.Stderr, command.WaitDelay = stdout, stderr, time.Second
	err := command.Run()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return stdout.kept.Bytes(), strings.TrimSpace(stderr.kept.String()), err
}

// boundedBuffer keeps the first bytes that are written to it, and calls full when it drops some.
type boundedBuffer struct {
	kept bytes.Buffer
	room int
	full func()
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	fits := min(len(data), b.room)
	b.kept.Write(data[:fits])
	b.room -= fits
	if fits < len(data) {
		b.full()
	}
	return len(data), nil
}
