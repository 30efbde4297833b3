package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network"
)

const (
	// bindWait is how long an answer waits for ports that were only just asked for, and may never open.
	bindWait = time.Second
	// bindingLimit is how long it then waits for those that are being opened.
	bindingLimit = 5 * time.Second
)

func (s *server) serveExposures(w http.ResponseWriter, r *http.Request) {
	deadline := time.After(bindWait)
	for waiting := true; waiting; {
		_, _, more := s.feed.since(0)
		if s.allBound() {
			break
		}
		select {
		case <-more:
		case <-deadline:
			waiting = false
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), bindingLimit)
	defer cancel()
	s.network.AwaitBinding(ctx)
	exposures := []cluster.Exposure{}
	for _, service := range s.registry.Services.List("") {
		exposures = append(exposures, inClusterExposures(service)...)
	}
	for _, exposure := range s.network.Exposed() {
		exposures = append(exposures, hostExposure(exposure))
	}
	slices.SortStableFunc(exposures, func(a, b cluster.Exposure) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(exposures) // the client has gone
}

func (s *server) allBound() bool {
	exposed := s.network.Exposed()
	bound := func(kind, namespace, name string) bool {
		return slices.ContainsFunc(exposed, func(e network.Exposure) bool {
			return e.Kind == kind && e.Namespace == namespace && e.Name == name
		})
	}
	for _, service := range s.registry.Services.List("") {
		external := service.Spec.Type == corev1.ServiceTypeNodePort ||
			service.Spec.Type == corev1.ServiceTypeLoadBalancer
		if external && !bound(network.KindService, service.Namespace, service.Name) {
			return false
		}
	}
	for _, gateway := range s.registry.Gateways.List("") {
		class, found := s.registry.GatewayClasses.Get("", string(gateway.Spec.GatewayClassName))
		served := found && class.Spec.ControllerName == kube.GatewayController
		if served && meta.FindStatusCondition(gateway.Status.Conditions, gatewayapi.OnHostCondition) == nil {
			return false
		}
	}
	return len(s.registry.Ingresses.List("")) == 0 || bound(network.KindIngress, "", "")
}

func inClusterExposures(service *corev1.Service) []cluster.Exposure {
	if ip := service.Spec.ClusterIP; ip == "" || ip == corev1.ClusterIPNone || ip == addressing.API.String() {
		return nil
	}
	var exposures []cluster.Exposure
	for _, port := range service.Spec.Ports {
		exposures = append(exposures, cluster.Exposure{
			Kind:      network.KindService,
			Namespace: service.Namespace,
			Name:      service.Name,
			Protocol:  string(port.Protocol),
			Port:      port.Port,
			Address:   net.JoinHostPort(service.Name+"."+service.Namespace, strconv.Itoa(int(port.Port))),
			InCluster: true,
		})
	}
	return exposures
}

func hostExposure(e network.Exposure) cluster.Exposure {
	exposure := cluster.Exposure{
		Kind: e.Kind, Namespace: e.Namespace, Name: cmp.Or(e.Name, "*"),
		Protocol: string(e.Protocol), Port: e.Port, Address: e.Listening.String(),
	}
	var notes []string
	if e.Asked != 0 && e.Asked != e.Address.Port() {
		notes = append(notes, fmt.Sprintf("port %d is in use or needs root", e.Asked))
	}
	if len(e.Sources) > 0 {
		notes = append(notes, fmt.Sprintf("only for clients in %v", e.Sources))
	}
	exposure.Note = strings.Join(notes, "; ")
	return exposure
}
