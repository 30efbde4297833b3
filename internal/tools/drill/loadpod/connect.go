package loadpod

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/version"
)

const (
	directory = "/drill"
	program   = directory + "/evenkeel"
	// answerLimit is how long an agent may take to start and answer.
	answerLimit = time.Minute
	maxOutput   = 4 << 10
)

// send copies the agent for the pod's architecture into it, compressed if the image can undo that.
func (p *Pod) send(ctx context.Context, available agents, options Options) error {
	var output limitedBuffer
	survey := fmt.Sprintf("head -c %d /proc/$$/exe; command -v gzip; true", elfPrefix)
	if err := p.exec(ctx, []string{"sh", "-c", survey}, nil, &output); err != nil {
		return fmt.Errorf("run a shell in it: %w; %s", err, imageAdvice)
	}
	architecture := cmp.Or(available.only(), architectureOf(output.bytes))
	chosen, found := available[architecture]
	if !found {
		return errors.New("its shell is for neither amd64 nor arm64; choose other nodes with --load-patch")
	}
	hasGzip := bytes.HasSuffix(bytes.TrimSpace(output.bytes), []byte("gzip"))
	content, err := chosen.content(hasGzip)
	if err != nil {
		return err
	}
	// Counting the bytes needs no end of input, which old exec protocols cannot signal.
	script := fmt.Sprintf("head -c %d", len(content))
	if hasGzip {
		script += " | gzip -d"
	}
	script += " >" + program + " && chmod +x " + program
	options.Step(fmt.Sprintf("copying the load agent into it (%s, %.1f MB)", architecture, float64(len(content))/1e6))
	if err := p.exec(ctx, []string{"sh", "-c", script}, bytes.NewReader(content), io.Discard); err != nil {
		return fmt.Errorf("copy the agent into it: %w", err)
	}
	return nil
}

func (p *Pod) attach(ctx context.Context) (err error) {
	agentIn, requests := io.Pipe()
	replies, agentOut := io.Pipe()
	session, hangUp := context.WithCancel(ctx)
	p.hangUp = hangUp
	go func() {
		err := p.exec(session, []string{program, load.AgentCommand}, agentIn, agentOut)
		ended := cmp.Or(err, io.ErrUnexpectedEOF)
		agentIn.CloseWithError(ended)
		agentOut.CloseWithError(ended)
	}()
	// Hanging up also ends a request that nobody reads.
	overdue := time.AfterFunc(answerLimit, hangUp)
	defer overdue.Stop()
	p.Remote, err = load.Attach(session, struct {
		io.Reader
		io.WriteCloser
	}{replies, requests})
	if err == nil {
		err = p.CheckVersion(session, version.Release)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case session.Err() != nil:
		return fmt.Errorf("the agent did not answer in %s", answerLimit)
	case errors.Is(err, load.ErrOtherVersion):
		return fmt.Errorf("%w; install both from the same source, or name the right one with --load-binary", err)
	}
	return fmt.Errorf("%w; the binary must be built with CGO_ENABLED=0, or --load-image must have its C library", err)
}

func (p *Pod) exec(ctx context.Context, command []string, stdin io.Reader, stdout io.Writer) error {
	address := p.client.CoreV1().RESTClient().Post().Namespace(p.namespace).Resource("pods").Name(p.name).
		SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: containerName, Command: command, Stdin: stdin != nil, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).URL()
	modern, err := remotecommand.NewWebSocketExecutor(p.config, "GET", address.String())
	if err != nil {
		return err
	}
	legacy, err := remotecommand.NewSPDYExecutor(p.config, "POST", address)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(modern, legacy, httpstream.IsUpgradeFailure)
	if err != nil {
		return err
	}
	var stderr limitedBuffer
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w %s", err, strings.TrimSpace(string(stderr.bytes)))
	}
	return err
}

// limitedBuffer keeps the start of what a command writes.
type limitedBuffer struct{ bytes []byte }

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.bytes = append(b.bytes, p[:min(len(p), maxOutput-len(b.bytes))]...)
	return len(p), nil
}
