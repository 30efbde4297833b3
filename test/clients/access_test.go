//go:build linux

package clients

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// everyRoute asks discovery, so a new resource or subresource is checked without being named here.
// public are the requests that Kubernetes allows to anyone who has logged in.
func everyRoute(t *testing.T, config *rest.Config, namespace string) (paths, public []string) {
	groups, lists, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerGroupsAndResources()
	must(t, err)
	readable := []string{"/api", "/apis", "/version", "/healthz", "/livez", "/readyz", "/openapi/v2", "/openapi/v3"}
	paths = []string{"/", "/metrics", "/nothing", "/apis/nothing/v1/things", cluster.FeedPath, cluster.ExposuresPath}
	for _, group := range groups[1:] {
		readable = append(readable, "/apis/"+group.Name)
	}
	for _, list := range lists {
		prefix := "/apis/" + list.GroupVersion
		if list.GroupVersion == "v1" {
			prefix = "/api/v1"
		}
		readable = append(readable, prefix, "/openapi/v3"+prefix)
		for _, resource := range list.APIResources {
			plural, subresource, isSubresource := strings.Cut(resource.Name, "/")
			if strings.HasPrefix(plural, "selfsubject") {
				paths, public = append(paths, prefix+"/"+plural), append(public, "POST "+prefix+"/"+plural)
				continue
			}
			collection := "/" + plural
			if resource.Namespaced {
				collection = "/namespaces/" + namespace + collection
			}
			if isSubresource {
				paths = append(paths, prefix+collection+"/unbound/"+subresource)
			} else {
				paths = append(paths, prefix+"/"+plural, prefix+collection, prefix+collection+"/unbound",
					prefix+collection+"?watch=true", prefix+"/watch"+collection)
			}
		}
	}
	for _, path := range readable {
		public = append(public, "GET "+path)
	}
	return append(paths, readable...), public
}

func TestEveryRouteRefusesStrangers(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	namespace := c.Namespace(t)
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(t.Context(),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "unbound"}}, metav1.CreateOptions{})
	must(t, err)
	issued, err := accounts.CreateToken(t.Context(),
		"unbound", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)

	paths, public := everyRoute(t, c.Config, namespace)
	if len(paths) < 250 {
		t.Fatalf("found only %d paths", len(paths))
	}
	for token, refusal := range map[string]int{"": http.StatusUnauthorized, issued.Status.Token: http.StatusForbidden} {
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = token
		client, err := rest.HTTPClientFor(config)
		must(t, err)
		for _, path := range paths {
			for _, method := range []string{
				http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
			} {
				request, err := http.NewRequestWithContext(t.Context(), method, config.Host+path, nil)
				must(t, err)
				response, err := client.Do(request)
				must(t, err)
				refused := response.StatusCode == refusal
				if allowed := token != "" && slices.Contains(public, method+" "+path); refused == allowed {
					t.Errorf("%s %s gave %d to a caller whose refusal is %d",
						method, path, response.StatusCode, refusal)
				} else if refused {
					_, _ = io.Copy(io.Discard, response.Body) // so that the connection is used again
				}
				response.Body.Close()
			}
		}
	}
}

// A second loopback address stands in for another machine's view of this one.
func TestADeployJobReachesTheAPIAtItsOwnAddress(t *testing.T) {
	t.Parallel()
	c := testenv.Start(t, "--runtime", "process", "--api-bind", "127.0.0.2:0", "--api-san", "127.0.0.2")
	c.Kubectl(t, "create", "serviceaccount", "deployer")
	c.Kubectl(t, "create", "rolebinding", "deployer", "--clusterrole=edit", "--serviceaccount=default:deployer")
	config, err := clientcmd.RESTConfigFromKubeConfig(
		[]byte(c.Evenkeel(t, "kubeconfig", "--service-account", "deployer")))
	must(t, err)
	wantMatch(t, `^https://127\.0\.0\.2:\d+$`, config.Host)
	_, err = kubernetes.NewForConfigOrDie(config).AppsV1().Deployments("default").List(t.Context(),
		metav1.ListOptions{})
	must(t, err)
}
