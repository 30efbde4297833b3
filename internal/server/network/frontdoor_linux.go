package network

import (
	"context"
	"errors"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// frontDoor collects the objects that one pass reads. The carriers get these and no others,
// so they compile what the statuses describe, and hold no Secret that they do not need.
type frontDoor map[feed.Key]kube.Object

func listInto[T kube.Object](door frontDoor, kind feed.Kind, from registry.Objects[T]) []T {
	objects := from.List("")
	for _, object := range objects {
		door[feed.KeyOf(kind, object)] = object
	}
	return objects
}

func getInto[T kube.Object](door frontDoor, kind feed.Kind, from registry.Objects[T]) func(string, string) (T, bool) {
	return func(namespace, name string) (T, bool) {
		object, found := from.Get(namespace, name)
		if found {
			door[feed.KeyOf(kind, object)] = object
		}
		return object, found
	}
}

// reconcileFrontDoor serves the Gateways and the Ingress. Their rules are in force before any status says so.
func (n *Network) reconcileFrontDoor(ctx context.Context) error {
	door := frontDoor{}
	plan := gateway.Compile(n.gatewayInput(door))
	keysErr := n.gatewayKeys.EndRound()
	ingresses, saveErr := n.compileIngresses(door)
	n.SetFrontDoor(door)
	n.syncIfStarted(ctx)
	return errors.Join(keysErr, saveErr, n.serveIngresses(ctx, ingresses, plan), n.serveGateways(ctx, plan))
}
