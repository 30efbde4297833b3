package image

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// IMAGE-2: a name that does not parse is InvalidImageName.
func TestParseName(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for ref, want := range map[string]string{
		"nginx":                  "docker.io/library/nginx:latest",
		"index.docker.io/a/b:1":  "docker.io/a/b:1",
		"localhost/a":            "localhost/a:latest",
		"127.0.0.1:5000/a:1":     "127.0.0.1:5000/a:1",
		"nginx:1.25" + digest:    "docker.io/library/nginx" + digest,
		"Nginx":                  "",
		"nginx:":                 "",
		"nginx@sha256:abc":       "",
		"https://example.com/a":  "",
		"${REGISTRY}/app:${TAG}": "",
	} {
		name, err := ParseName(ref)
		wrongName := err == nil && name.String() != want
		if (err != nil) != (want == "") || wrongName {
			t.Errorf("%q: got %v, %v; want %q", ref, name, err, want)
		}
	}
}

func TestCredentialsCoverOnlyTheirScope(t *testing.T) {
	all, err := CredentialsFromSecret(&corev1.Secret{Type: corev1.SecretTypeDockercfg,
		Data: map[string][]byte{corev1.DockerConfigKey: []byte(`{
		"https://index.docker.io/v1/": {"auth": "aHViOnA="},
		"*.example.com": {"username": "glob"},
		"a.example.com": {"username": "host"},
		"a.example.com/team": {"username": "team"},
		"a.example.com:5000": {"username": "port"}}`)}})
	if err != nil {
		t.Fatal(err)
	}
	for repository, want := range map[string][]string{
		"docker.io/library/nginx":  {"hub"},
		"a.example.com/team/app":   {"team", "host", "glob"},
		"a.example.com/teams/app":  {"host", "glob"},
		"a.example.com:5000/app":   {"port"},
		"b.a.example.com/app":      nil,
		"a.example.com.test/app":   nil,
		"elsewhere.example.org/aa": nil,
	} {
		host, path, _ := strings.Cut(repository, "/")
		var got []string
		for _, c := range credentialsFor(all, host, path) {
			got = append(got, c.Auth.Username)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", repository, got, want)
		}
	}
}

func TestBadSecretIsNotQuoted(t *testing.T) {
	_, err := CredentialsFromSecret(&corev1.Secret{
		Type: corev1.SecretTypeDockerConfigJson,
		Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths":{"r":{"auth":"hunter2"}}}`)},
	})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
