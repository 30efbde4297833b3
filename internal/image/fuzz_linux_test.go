package image

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// FuzzUnpack reads lines of "TYPE NAME TARGET", since random bytes would rarely pass tar's checksum.
func FuzzUnpack(f *testing.F) {
	f.Add("2 l ..\n0 l/x\n1 h l/x")
	f.Add("5 d\n0 d/.wh..wh..opq\n2 d ../..\n0 d/.wh.layer")
	f.Fuzz(func(t *testing.T, script string) {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for line := range strings.Lines(script) {
			if words := append(strings.Fields(line), ""); len(words) > 2 {
				_ = w.WriteHeader(&tar.Header{Typeflag: words[0][0], Name: words[1], Linkname: words[2], Mode: 0o755})
			}
		}
		around := t.TempDir()
		layer := filepath.Join(around, "layer")
		if err := os.Mkdir(layer, 0o755); err != nil {
			t.Fatal(err)
		}
		_, _ = unpack(&archive, layer, nil, false, 1<<20)
		if entries, _ := os.ReadDir(around); len(entries) != 1 || !entries[0].IsDir() {
			t.Fatalf("the layer reached outside: %v", entries)
		}
	})
}

func FuzzCredentials(f *testing.F) {
	f.Add(`{"auths":{"https://*.example.com/v2/team":{"auth":"YTpi"}}}`)
	f.Fuzz(func(t *testing.T, data string) {
		secret := &corev1.Secret{
			Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(data)},
		}
		all, _ := CredentialsFromSecret(secret)
		for _, c := range credentialsFor(all, "q.z", "app") {
			if !strings.Contains(c.Scope, ".") && !strings.ContainsAny(c.Scope, "[") {
				t.Errorf("scope %q covers a host with more parts", c.Scope)
			}
		}
	})
}

func FuzzSignal(f *testing.F) {
	f.Add("SIGRTMIN+3")
	f.Fuzz(func(t *testing.T, name string) {
		if signal, _ := (Image{StopSignal: name}).Signal(); signal < 1 || signal > lastRealTime {
			t.Errorf("%q gives signal %d", name, signal)
		}
	})
}

func TestSignal(t *testing.T) {
	for name, want := range map[string]int{
		"":           15,
		"SIGQUIT":    3,
		"winch":      28,
		"2":          2,
		"SIGRTMIN+3": 37,
		"RTMAX":      64,
		"SIG":        0,
		"0":          0,
		"65":         0,
		"SIGNONE":    0,
	} {
		got, err := Image{StopSignal: name}.Signal()
		wrongSignal := err == nil && int(got) != want
		if (err != nil) != (want == 0) || wrongSignal {
			t.Errorf("%q: got %d, %v; want %d", name, got, err, want)
		}
	}
}
