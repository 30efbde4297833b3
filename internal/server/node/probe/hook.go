package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RunHook runs an exec or httpGet hook, with no timeout (HOOK-4). The error
// is worded for the container's status; podLabel names the pod in it.
func (t *Target) RunHook(ctx context.Context, handler *corev1.LifecycleHandler, podLabel string) error {
	switch {
	case handler.Exec != nil:
		command := handler.Exec.Command
		code, stdout, stderr, err := t.Exec(ctx, command)
		if err == nil && code != 0 {
			err = fmt.Errorf("command '%s' exited with %d: %s", strings.Join(command, " "), code, stderr)
		}
		if err != nil {
			return fmt.Errorf("Exec lifecycle hook (%v) for Container %q in Pod %q failed - error: %w, message: %q",
				command, t.Spec.Name, podLabel, err, string(stdout)+string(stderr))
		}
	case handler.HTTPGet != nil:
		if err := t.callHook(ctx, *handler.HTTPGet); err != nil {
			return fmt.Errorf("HTTP lifecycle hook (%s) for Container %q in Pod %q failed - error: %w",
				handler.HTTPGet.Path, t.Spec.Name, podLabel, err)
		}
	default:
		return errors.New("invalid handler: a hook cannot be a tcpSocket")
	}
	return nil
}

func (t *Target) callHook(ctx context.Context, action corev1.HTTPGetAction) error {
	address, err := t.address(action.Host, action.Port)
	if err != nil {
		return errors.New(t.unknownPort(action.Port, err).CannotRun)
	}
	response, err := t.get(ctx, &action, address, hookAgent)
	if errors.Is(err, http.ErrSchemeMismatch) {
		// Hooks once ignored their scheme, so Kubernetes still falls back.
		action.Scheme = corev1.URISchemeHTTP
		response, err = t.get(ctx, &action, address, hookAgent)
	}
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, response.Body, outputLimit)
	response.Body.Close()
	return nil
}
