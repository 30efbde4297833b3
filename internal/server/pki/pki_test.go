package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func load(t *testing.T, dir string, extraSANs ...string) *Keys {
	t.Helper()
	keys, err := Load(dir, extraSANs)
	testkit.Must(t, err)
	return keys
}

func TestCredentialsOutliveARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pki")
	first, second := load(t, dir), load(t, dir, "ci.example", "192.0.2.7")
	if !first.TokenKey.Equal(second.TokenKey) {
		t.Error("the token key changed")
	}
	admin, err := tls.X509KeyPair(first.Admin.Certificate, first.Admin.Key)
	testkit.Must(t, err)
	if _, err := admin.Leaf.Verify(x509.VerifyOptions{
		Roots: second.Roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}); err != nil {
		t.Errorf("the earlier admin certificate: %v", err)
	}
	for _, name := range []string{"127.0.0.1", "kubernetes.default.svc", "ci.example", "192.0.2.7"} {
		if _, err := second.Serving.Leaf.Verify(x509.VerifyOptions{Roots: first.Roots, DNSName: name}); err != nil {
			t.Errorf("the serving certificate for %s: %v", name, err)
		}
	}
	for _, path := range []string{dir, filepath.Join(dir, fileName)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v, %v", path, info, err)
		}
	}
}

func TestAnUnreadableFileIsReportedAndKept(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, fileName)
	good, err := generate()
	testkit.Must(t, err)
	for want, content := range map[string][]byte{
		"is missing": good[:len(good)-40],
		`format "2"`: bytes.Replace(good, []byte("Format: 1"), []byte("Format: 2"), 1),
	} {
		testkit.Must(t, os.WriteFile(path, content, 0o600))
		if _, err := Load(dir, nil); err == nil || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(after, content) {
			t.Error("the file was overwritten")
		}
	}
}
