package carrier

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// compileFrontDoor needs the carrier's lock. The server compiles the same objects, and reports what is wrong with them.
func (c *Carrier) compileFrontDoor() {
	c.gateways.Store(gateway.Compile(c.gatewayInput()))
	_ = c.gatewayKeys.EndRound() // only saving can fail
	_, _ = c.ingress.Update(list[*networkingv1.Ingress](c, feed.Ingresses), ingress.Cluster{
		Class:     finder[*networkingv1.IngressClass](c, feed.IngressClasses),
		Service:   finder[*corev1.Service](c, feed.Services),
		Secret:    finder[*corev1.Secret](c, feed.Secrets),
		ConfigMap: finder[*corev1.ConfigMap](c, feed.ConfigMaps),
		Routes:    c.table, AuthTransports: c.authTransports, ServeEverything: c.config.ServeEveryIngress,
	})
}

func (c *Carrier) gatewayInput() gateway.Input {
	input := gateway.Input{
		Classes:  list[*gatewayv1.GatewayClass](c, feed.GatewayClasses),
		Gateways: list[*gatewayv1.Gateway](c, feed.Gateways),
		Grants:   list[*gatewayv1.ReferenceGrant](c, feed.ReferenceGrants),
		Service:  finder[*corev1.Service](c, feed.Services),
		Port:     c.table.Port, ServeEverything: c.config.ServeEveryIngress,
		NamespaceLabels: func(name string) labels.Set {
			if namespace, found := finder[*corev1.Namespace](c, feed.Namespaces)("", name); found {
				return namespace.Labels
			}
			return nil
		},
		Certificate: func(name types.NamespacedName) (*tls.Certificate, error) {
			secret, found := finder[*corev1.Secret](c, feed.Secrets)(name.Namespace, name.Name)
			if !found {
				return nil, errors.New("does not exist")
			}
			return c.gatewayKeys.Certificate(secret)
		},
	}
	for _, object := range list[*gatewayv1.HTTPRoute](c, feed.HTTPRoutes) {
		input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
	}
	for _, object := range list[*gatewayv1.GRPCRoute](c, feed.GRPCRoutes) {
		input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
	}
	return input
}

func (c *Carrier) ingressDestination(spec feed.Listener) *destination {
	inside := c.ingress.Handler(func() uint16 { return ingress.HTTPSPort })
	to := &destination{handler: inside}
	if spec.Secure {
		to.tls = c.ingress.TLSConfig()
	}
	if spec.Socket.OnHost {
		direct := c.ingress.Handler(func() uint16 { return cmp.Or(uint16(c.securePort.Load()), ingress.HTTPSPort) })
		to.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if c.wasForwarded(r) {
				inside.ServeHTTP(w, r)
			} else {
				direct.ServeHTTP(w, r)
			}
		})
	}
	return to
}

// wasForwarded reports whether a request reached a pinned HTTP port by way of port 80, as through a router's port
// forwarding. Its client then finds HTTPS at 443.
func (c *Carrier) wasForwarded(r *http.Request) bool {
	moved := c.config.HTTPPort != 0 && c.config.HTTPPort != ingress.HTTPPort
	return moved && (&url.URL{Host: r.Host}).Port() == ""
}

// sharedWithGateways lets one of the Ingress's listeners serve the Gateways too.
func (c *Carrier) sharedWithGateways(number int32, own *destination) *destination {
	// portFor is nil for a host that is the Ingress's.
	portFor := func(host string) *gateway.Port {
		port := c.gateways.Load().Host[number]
		if port.Takes(router.HostName(host), c.ingress.Table()) {
			return port
		}
		return nil
	}
	shared := &destination{handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if port := portFor(r.Host); port != nil {
			port.Serve(c.router, w, r)
		} else {
			own.handler.ServeHTTP(w, r)
		}
	})}
	if own.tls != nil {
		shared.tls = preferring(own.tls, func(hello *tls.ClientHelloInfo) *tls.Certificate {
			return portFor(hello.ServerName).Certificate(hello)
		})
	}
	return shared
}

// gatewayDestination finds its port anew for each request, since a connection outlives many plans.
func (c *Carrier) gatewayDestination(secure bool, find func(*gateway.Plan) *gateway.Port) *destination {
	to := &destination{handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		find(c.gateways.Load()).Serve(c.router, w, r)
	})}
	if secure {
		to.tls = preferring(c.ingress.TLSConfig(), func(hello *tls.ClientHelloInfo) *tls.Certificate {
			return find(c.gateways.Load()).Certificate(hello)
		})
	}
	return to
}

// preferring returns a configuration that uses base's certificate only where choose has none.
func preferring(base *tls.Config, choose func(*tls.ClientHelloInfo) *tls.Certificate) *tls.Config {
	config := base.Clone()
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if certificate := choose(hello); certificate != nil {
			return certificate, nil
		}
		return base.GetCertificate(hello)
	}
	return config
}
