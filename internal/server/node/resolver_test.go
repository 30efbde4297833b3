package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPodsGetTheHostsSearchDomains(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	if err := os.WriteFile(path, []byte("nameserver 127.0.0.53\nsearch corp.example. .\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for policy, want := range map[corev1.DNSPolicy]string{
		corev1.DNSClusterFirst: "search shop.svc.cluster.local svc.cluster.local cluster.local corp.example",
		corev1.DNSDefault:      "search corp.example",
		corev1.DNSNone:         "",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{DNSPolicy: policy}}
		pod.Namespace = "shop"
		if got, _, _ := strings.Cut(string(resolver(pod, searchDomains(path))), "\n"); got != want {
			t.Errorf("%s: got %q, want %q", policy, got, want)
		}
	}
}
