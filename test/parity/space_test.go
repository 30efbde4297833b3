//go:build linux

package parity

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// Space is a case's namespace. Its pods and events are watched from the start.
type Space struct {
	*testing.T
	*cluster
	Namespace string
	Pods      typedcorev1.PodInterface

	ctx        context.Context
	background sync.WaitGroup
	rows       *History[metav1.Table]
	events     *History[corev1.Event]
	seen       podHistory
	logs       []*Log
}

func (c *cluster) enter(t *testing.T) (s *Space, leave func()) {
	<-c.arrivals.C
	core := c.Client.CoreV1()
	namespace, err := core.Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "parity-"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	s = &Space{T: t, cluster: c, Namespace: namespace.Name, Pods: core.Pods(namespace.Name), ctx: ctx}
	s.Until("the namespace to be usable", func() error {
		_, noAccount := core.ServiceAccounts(s.Namespace).Get(ctx, "default", metav1.GetOptions{})
		_, noAuthority := core.ConfigMaps(s.Namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(noAccount, noAuthority)
	})
	s.rows = watchAs[metav1.Table](s, core.RESTClient(), "pods", asTable)
	s.events = Watch[corev1.Event](s, core.RESTClient(), "events")
	return s, func() {
		cancel()
		s.background.Wait()
		// The case may have deleted the namespace itself.
		_ = core.Namespaces().Delete(t.Context(), s.Namespace, metav1.DeleteOptions{})
		_ = s.Pods.DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{})
	}
}

// Context ends with the attempt.
func (s *Space) Context() context.Context { return s.ctx }

// Go runs work beside the case. It must return when Context ends.
func (s *Space) Go(work func()) { s.background.Go(work) }

// Must ends the case on an error.
func (s *Space) Must(err error) {
	s.Helper()
	testenv.Must(s, err)
}

// Apply sends YAML documents by server-side apply. $NAMESPACE stands for the case's namespace.
func (s *Space) Apply(documents string) {
	s.Helper()
	s.Must(s.TryApply(documents))
}

// TryApply is Apply that returns the first refusal.
func (s *Space) TryApply(documents string) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.ReplaceAll(documents, "$NAMESPACE", s.Namespace)))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if object.Object == nil {
			continue
		}
		kind := object.GroupVersionKind()
		mapping, err := s.mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return err
		}
		var resource dynamic.ResourceInterface = s.Dynamic.Resource(mapping.Resource)
		if mapping.Scope == meta.RESTScopeNamespace {
			resource = s.Dynamic.Resource(mapping.Resource).Namespace(s.Namespace)
		}
		if _, err := resource.Apply(s.ctx, object.GetName(), &object,
			metav1.ApplyOptions{FieldManager: "parity", Force: true}); err != nil {
			return err
		}
	}
}

// Kubectl runs the stock kubectl in the namespace, and returns both of its outputs.
func (s *Space) Kubectl(args ...string) (string, error) {
	s.Helper()
	flags := []string{"--kubeconfig", s.Kubeconfig, "--namespace", s.Namespace, "--cache-dir", s.TempDir()}
	out, err := exec.CommandContext(s.ctx, testenv.Need(s, "kubectl"), append(flags, args...)...).CombinedOutput()
	return string(out), err
}

// Exec runs a shell script in a container, which may be "" in a pod of one. It must succeed.
func (s *Space) Exec(pod, container, script string) string {
	s.Helper()
	out, err := s.TryExec(pod, container, script)
	if err != nil {
		s.Fatalf("%s in %s: %v\n%s", script, pod, err, out)
	}
	return out
}

// TryExec is Exec that returns the failure.
func (s *Space) TryExec(pod, container, script string) (string, error) {
	options := &corev1.PodExecOptions{
		Container: container, Command: []string{"sh", "-c", script}, Stdout: true, Stderr: true,
	}
	url := s.Client.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewSPDYExecutor(s.Config, "POST", url)
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	err = executor.StreamWithContext(s.ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	return stdout.String() + stderr.String(), err
}
