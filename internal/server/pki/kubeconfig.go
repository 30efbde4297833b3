package pki

import (
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig describes one cluster, one user and one context, all called name.
// server is a URL such as https://127.0.0.1:6443, and ca is Keys.CA.
func Kubeconfig(name, server string, ca []byte, user Credential) *clientcmdapi.Config {
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: ca}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{
		ClientCertificateData: user.Certificate, ClientKeyData: user.Key, Token: user.Token,
	}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name
	return config
}

// RESTConfig is what client-go needs to reach server as user, with no client-side rate limit.
func RESTConfig(server string, ca []byte, user Credential) *rest.Config {
	return &rest.Config{
		Host:            server,
		BearerToken:     user.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca, CertData: user.Certificate, KeyData: user.Key},
		QPS:             -1,
	}
}
