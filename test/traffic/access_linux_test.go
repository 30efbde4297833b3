package traffic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestEveryToolSaysWhyAnIngressIsNotServed(t *testing.T) {
	t.Parallel()
	w := deploy(t, safe.Get(t), 1)
	run := func(args ...string) string {
		out, _ := w.Command(args...).CombinedOutput() // why exits with 1 when it finds something
		return string(out)
	}
	kubectl := func(args ...string) string { return run(append([]string{"kubectl", "-n", w.namespace}, args...)...) }
	for _, tt := range []struct{ annotation, named, status string }{
		{"nginx.ingress.kubernetes.io/auth-snippet=deny all;", "auth-snippet", "503"},
		{"kubernetes.io/ingress.class=office-only", "office-only", ""},
	} {
		if out := kubectl("annotate", "ingress/web", tt.annotation); !strings.Contains(out, tt.named) {
			t.Errorf("the write of %s got no warning: %s", tt.annotation, out)
		}
		testenv.Eventually(t, "every tool to name "+tt.named, func() error {
			if _, err := w.get(w.ingress); err == nil || !strings.HasPrefix(err.Error(), tt.status) {
				return fmt.Errorf("a request got %w", err)
			}
			for _, out := range []string{
				kubectl("get", "events"), run("status"),
				run("why", "-n", w.namespace, "ingress/web"), run("why", "-n", w.namespace, "service/plain"),
				run("why", "-n", w.namespace, "deployment/web"),
			} {
				if !strings.Contains(out, tt.named) {
					return fmt.Errorf("one printed:\n%s", out)
				}
			}
			return nil
		})
	}
	kubectl("annotate", "ingress/web", "kubernetes.io/ingress.class-", support.IgnoreAccessRules+"=true")
	testenv.Eventually(t, "the Ingress to be served again", func() error { _, err := w.get(w.ingress); return err })
	w.Evenkeel(t, "why", "-n", w.namespace, "ingress/web")
}
