package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/api/stream"
)

// chosenContainer is the container that the query names, or the pod's only one.
func (c *call) chosenContainer(pod *corev1.Pod) (string, error) {
	name := c.query.Get("container")
	if name == "" && len(pod.Spec.Containers) == 1 {
		return pod.Spec.Containers[0].Name, nil
	}
	var names []string
	for container := range kube.Containers(&pod.Spec) {
		names = append(names, container.Name)
	}
	if name == "" {
		return "", apierrors.NewBadRequest(
			fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", pod.Name, names))
	}
	if !slices.Contains(names, name) {
		return "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s", name, pod.Name))
	}
	return name, nil
}

func (s *Server) logs(c *call) error {
	options, faults := logOptions(c.query)
	if len(faults) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, c.name, faults)
	}
	pod, err := s.pod(c)
	if err != nil {
		return err
	}
	if options.Container, err = c.chosenContainer(pod); err != nil {
		return err
	}
	if pod.Spec.NodeName == "" {
		c.writer.WriteHeader(http.StatusNoContent)
		return nil
	}
	log, err := s.config.Pods.Logs(c.request.Context(), pod, options)
	if err != nil {
		return orBadRequest(err)
	}
	defer log.Close()
	var text io.Reader = log
	if options.LimitBytes != nil {
		text = io.LimitReader(log, *options.LimitBytes)
	}
	out, err := c.stream("text/plain")
	if err == nil {
		_, err = io.Copy(out, text)
	}
	if err != nil && c.request.Context().Err() == nil {
		panic(http.ErrAbortHandler) // so that a log that broke off does not look complete
	}
	return nil
}

func logOptions(query url.Values) (*corev1.PodLogOptions, field.ErrorList) {
	var faults field.ErrorList
	number := func(name string, least int64) *int64 {
		if !query.Has(name) {
			return nil
		}
		value, err := strconv.ParseInt(query.Get(name), 10, 64)
		if err != nil || value < least {
			faults = append(faults,
				field.Invalid(field.NewPath(name), query.Get(name),
					fmt.Sprintf("must be a number greater than or equal to %d", least)))
		}
		return &value
	}
	options := &corev1.PodLogOptions{
		Follow:       isSet(query, "follow"),
		Previous:     isSet(query, "previous"),
		Timestamps:   isSet(query, "timestamps"),
		SinceSeconds: number("sinceSeconds", 1),
		TailLines:    number("tailLines", 0),
		LimitBytes:   number("limitBytes", 1),
	}
	if text := query.Get("sinceTime"); text != "" {
		since, err := time.Parse(time.RFC3339, text)
		if err != nil {
			faults = append(faults,
				field.Invalid(field.NewPath("sinceTime"), text, "must be a time such as 2026-01-02T15:04:05Z"))
		}
		if options.SinceSeconds != nil {
			faults = append(faults, field.Forbidden(field.NewPath("sinceTime"),
				"at most one of `sinceTime` or `sinceSeconds` may be specified"))
		}
		options.SinceTime = &metav1.Time{Time: since}
	}
	return options, faults
}

// connecting is the verbs of an upgraded request to a scheduled pod (API-17).
func connecting(serve func(*Server, *call, *corev1.Pod) error) map[string]handler {
	connect := longRunning(func(s *Server, c *call) error {
		// A WebSocket comes as a GET, but the right to read must not open a shell.
		creation := c.action
		creation.Verb = "create"
		if err := s.rbac.Authorize(c.user, creation); err != nil {
			return err
		}
		pod, err := s.scheduledPod(c)
		if err != nil {
			return err
		}
		if !httpstream.IsUpgradeRequest(c.request) {
			return apierrors.NewBadRequest("Upgrade request required")
		}
		// net/http lets go of an upgraded connection, and a client that does not read must not hold up a shutdown.
		defer context.AfterFunc(c.request.Context(), func() { peerOf(c.request).conn.Close() })()
		return serve(s, c, pod)
	})
	return map[string]handler{"get": connect, "create": connect}
}

func (s *Server) exec(c *call, pod *corev1.Pod) error {
	command := c.query["command"]
	if len(command) == 0 {
		return apierrors.NewBadRequest("you must specify at least one command for the container")
	}
	return c.serveCommand(pod,
		func(ctx context.Context, container string, streams remotecommand.StreamOptions) (int, error) {
			return s.config.Pods.Exec(ctx, pod, container, command, streams)
		})
}

func (s *Server) attach(c *call, pod *corev1.Pod) error {
	return c.serveCommand(pod,
		func(ctx context.Context, container string, streams remotecommand.StreamOptions) (int, error) {
			return 0, s.config.Pods.Attach(ctx, pod, container, streams)
		})
}

func (c *call) serveCommand(
	pod *corev1.Pod, run func(context.Context, string, remotecommand.StreamOptions) (int, error),
) error {
	container, err := c.chosenContainer(pod)
	if err != nil {
		return err
	}
	wanted := stream.Wanted{
		Stdin:  isSet(c.query, "stdin"),
		Stdout: isSet(c.query, "stdout"),
		Stderr: isSet(c.query, "stderr"),
		TTY:    isSet(c.query, "tty"),
	}
	if !wanted.Stdin && !wanted.Stdout && !wanted.Stderr {
		return apierrors.NewBadRequest("you must specify at least 1 of stdin, stdout, stderr")
	}
	stream.ServeCommand(c.writer, c.request, wanted,
		func(ctx context.Context, streams remotecommand.StreamOptions) (int, error) {
			return run(ctx, container, streams)
		})
	return nil
}

func (s *Server) portForward(c *call, pod *corev1.Pod) error {
	stream.ServePortForward(c.writer, c.request, func(ctx context.Context, port int32) (net.Conn, error) {
		return s.config.Pods.DialPod(ctx, pod, port)
	})
	return nil
}
