package graph

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// GatewayObjects is what could be read of the Gateway API in a cluster. One without its definitions has none.
type GatewayObjects struct {
	Objects []kube.Object
	// Forbidden are the kinds that the user may not read, or not all that were needed.
	Forbidden []string
}

// ListGatewayAPI reads the routes and Gateways of a namespace, or of all if it is empty, the Gateways elsewhere that
// those routes name, and the classes. With inbound set, it adds the routes of the namespaces that hold a grant.
func ListGatewayAPI(
	ctx context.Context, client kubernetes.Interface, namespace string, inbound bool,
) (GatewayObjects, error) {
	r := &gatewayReader{client: client.CoreV1().RESTClient()}
	r.readRoutes(ctx, namespace)
	r.read(ctx, "Gateway", namespace, "")
	if inbound && namespace != "" {
		for _, other := range r.grantees(ctx, namespace) {
			r.readRoutes(ctx, other)
		}
	}
	for _, name := range r.unreadParents() {
		r.read(ctx, "Gateway", name.Namespace, name.Name)
	}
	if len(r.Objects) > 0 {
		r.read(ctx, "GatewayClass", "", "")
	}
	return r.GatewayObjects, r.err
}

// ReadGateway reads one Gateway. It gives nil if that does not exist or may not be read.
func ReadGateway(ctx context.Context, client kubernetes.Interface, namespace, name string) (*gatewayv1.Gateway, error) {
	r := &gatewayReader{client: client.CoreV1().RESTClient()}
	r.read(ctx, "Gateway", namespace, name)
	if len(r.Objects) == 0 {
		return nil, r.err
	}
	return r.Objects[0].(*gatewayv1.Gateway), nil
}

// gatewayReader stops at its first error.
type gatewayReader struct {
	GatewayObjects
	client rest.Interface
	err    error
}

func (r *gatewayReader) readRoutes(ctx context.Context, namespace string) {
	r.read(ctx, gatewayapi.HTTPRoute, namespace, "")
	r.read(ctx, gatewayapi.GRPCRoute, namespace, "")
}

func (r *gatewayReader) grantees(ctx context.Context, namespace string) (others []string) {
	r.read(ctx, "ReferenceGrant", namespace, "")
	for _, object := range r.Objects {
		if grant, ok := object.(*gatewayv1.ReferenceGrant); ok {
			for _, from := range grant.Spec.From {
				if other := string(from.Namespace); other != namespace && !slices.Contains(others, other) {
					others = append(others, other)
				}
			}
		}
	}
	return others
}

func (r *gatewayReader) unreadParents() (names []types.NamespacedName) {
	known := map[types.NamespacedName]bool{}
	for _, object := range r.Objects {
		if _, ok := object.(*gatewayv1.Gateway); ok {
			known[types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = true
		}
	}
	for _, object := range r.Objects {
		route := gatewayapi.RouteOf(object)
		if route == nil {
			continue
		}
		for _, ref := range route.Parents {
			name := types.NamespacedName{
				Namespace: gatewayapi.NamespaceOf(ref.Namespace, route), Name: string(ref.Name),
			}
			// The API lets a reference hold a name that no object can have.
			possible := name.Name != "" && len(rest.IsValidPathSegmentName(name.Name)) == 0
			if gatewayapi.IsGateway(ref) && possible && !known[name] {
				names, known[name] = append(names, name), true
			}
		}
	}
	return names
}

// read adds one object, or all of a kind if name is empty, from the newest version that the cluster has.
func (r *gatewayReader) read(ctx context.Context, kindName, namespace, name string) {
	if r.err != nil {
		return
	}
	kind := kube.KindNamed(kindName)
	for _, version := range kind.Versions() {
		request := r.client.Get().AbsPath("/apis", kind.Group, version).Namespace(namespace).Resource(kind.Plural).
			SetHeader("Accept", runtime.ContentTypeJSON)
		if name != "" {
			request = request.Name(name)
		}
		body, err := request.DoRaw(ctx)
		if err == nil {
			err = r.add(kind, body, name == "")
		}
		switch {
		case apierrors.IsNotFound(err):
			continue
		case apierrors.IsForbidden(err):
			if !slices.Contains(r.Forbidden, kindName) {
				r.Forbidden = append(r.Forbidden, kindName)
			}
		case err != nil:
			r.err = fmt.Errorf("read %s: %w", kind.Plural, err)
		}
		return
	}
}

func (r *gatewayReader) add(kind *kube.Kind, body []byte, isList bool) error {
	var list struct{ Items []json.RawMessage }
	if !isList {
		list.Items = []json.RawMessage{body}
	} else if err := json.Unmarshal(body, &list); err != nil {
		return err
	}
	for _, item := range list.Items {
		object := kind.New()
		if err := json.Unmarshal(item, object); err != nil {
			return err
		}
		defaults.Apply(object) // an older definition has fewer of them
		r.Objects = append(r.Objects, object)
	}
	return nil
}
