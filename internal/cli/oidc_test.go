package cli

import (
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestTheOIDCProviderIsLinked(t *testing.T) {
	provider := &clientcmdapi.AuthProviderConfig{
		Name: "oidc", Config: map[string]string{"idp-issuer-url": "https://127.0.0.1:1", "client-id": "test"},
	}
	if _, err := rest.GetAuthProvider("https://127.0.0.1:1", provider, nil); err != nil {
		t.Error(err)
	}
}
