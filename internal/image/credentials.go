package image

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
)

// Credential is a login for the images that its scope covers.
type Credential struct {
	// Scope is a host, optionally with a port and a path. Each part of the host may be a glob.
	Scope string
	Auth  authn.AuthConfig
}

// CredentialsFromSecret reads a pull Secret of either Docker type. Its errors quote none of the Secret's data.
func CredentialsFromSecret(secret *corev1.Secret) ([]Credential, error) {
	var config struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	var key string
	var err error
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson:
		key = corev1.DockerConfigJsonKey
		err = json.Unmarshal(secret.Data[key], &config)
	case corev1.SecretTypeDockercfg:
		key = corev1.DockerConfigKey
		err = json.Unmarshal(secret.Data[key], &config.Auths)
	default:
		return nil,
			fmt.Errorf("secret %q has type %s, and a pull secret needs type %s; "+
				"make one with `kubectl create secret docker-registry`",
				secret.Name, secret.Type, corev1.SecretTypeDockerConfigJson)
	}
	if err != nil {
		return nil,
			fmt.Errorf("secret %q: key %s is not a Docker configuration; "+
				"make one with `kubectl create secret docker-registry`", secret.Name, key)
	}
	var credentials []Credential
	for scope, auth := range config.Auths {
		credentials = append(credentials, Credential{Scope: scope, Auth: auth})
	}
	slices.SortFunc(credentials, func(a, b Credential) int { return cmp.Compare(a.Scope, b.Scope) })
	return credentials, nil
}

// credentialsFor returns those that cover a repository, the narrowest first.
func credentialsFor(all []Credential, registry, repository string) []Credential {
	var covering []Credential
	for _, c := range all {
		host, prefix := splitScope(c.Scope)
		pathMatches := prefix == "" || strings.HasPrefix(repository+"/", prefix+"/")
		if hostMatches(host, registry) && pathMatches {
			covering = append(covering, c)
		}
	}
	slices.SortStableFunc(covering, func(a, b Credential) int {
		_, aPrefix := splitScope(a.Scope)
		_, bPrefix := splitScope(b.Scope)
		return cmp.Or(len(bPrefix)-len(aPrefix), strings.Count(a.Scope, "*")-strings.Count(b.Scope, "*"))
	})
	return covering
}

// splitScope undoes the spellings of `docker login`, such as https://index.docker.io/v1/.
func splitScope(scope string) (host, prefix string) {
	scope = strings.TrimPrefix(strings.TrimPrefix(scope, "https://"), "http://")
	host, prefix, _ = strings.Cut(scope, "/")
	if version, rest, _ := strings.Cut(prefix, "/"); version == "v1" || version == "v2" {
		prefix = rest
	}
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	return host, strings.Trim(prefix, "/")
}

// hostMatches lets a glob stand for one part of a host name, never for a dot or the port.
func hostMatches(pattern, host string) bool {
	if pattern == host {
		return true
	}
	parts := strings.NewReplacer(".", "/", ":", "/:")
	ok, err := path.Match(parts.Replace(pattern), parts.Replace(host))
	return err == nil && ok
}
