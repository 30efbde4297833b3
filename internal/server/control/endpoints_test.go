package control_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const webService = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {%s selector: {app: web}, ports: " +
	"[{port: 80}]}}"

func (c *cluster) slices() []*discoveryv1.EndpointSlice {
	return c.EndpointSlices.Select(ns, labels.Set{discoveryv1.LabelServiceName: "web"}.AsSelector())
}

// endpoints maps each pod, or address without one, to its port and its true conditions.
func (c *cluster) endpoints() map[string]string {
	found := map[string]string{}
	for _, slice := range c.slices() {
		for _, endpoint := range slice.Endpoints {
			text := fmt.Sprint(each(slice.Ports, func(port discoveryv1.EndpointPort) int32 { return *port.Port }))
			for i, condition := range []*bool{
				endpoint.Conditions.Ready, endpoint.Conditions.Serving, endpoint.Conditions.Terminating,
			} {
				if ptr.Deref(condition, false) {
					text += []string{" ready", " serving", " terminating"}[i]
				}
			}
			found[ptr.Deref(endpoint.TargetRef, corev1.ObjectReference{Name: endpoint.Addresses[0]}).Name] = text
		}
	}
	return found
}

func TestEndpointConditions(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.create(webService, "")
		for _, name := range []string{"ready", "unready", "leaving", "finished"} {
			c.createPod(name, "web", "")
		}
		c.createPod("no-address", "web", "nodeSelector: {disk: none},")
		c.createPod("unselected", "other", "")
		c.pass(time.Minute)
		c.report(get(c, c.Pods, "unready"), readiness(false))
		c.report(get(c, c.Pods, "finished"), exited(0))
		c.deletePod("leaving")
		expect(c, "EP-1", c.endpoints(), map[string]string{
			"ready": "[80] ready serving", "unready": "[80]", "leaving": "[80] serving terminating",
		})
		expect(c, "EP-2", metav1.IsControlledBy(c.slices()[0], get(c, c.Services, "web")), true)
		subset := get(c, c.Endpoints, "web").Subsets[0]
		pod := func(address corev1.EndpointAddress) string { return address.TargetRef.Name }
		expect(c, "EP-3", [][]string{each(subset.Addresses, pod), each(subset.NotReadyAddresses, pod)},
			[][]string{{"ready"}, {"unready"}})

		edit(c, c.Services, "web", func(service *corev1.Service) { service.Spec.PublishNotReadyAddresses = true })
		expect(c, "EP-1: published", c.endpoints(), map[string]string{
			"ready": "[80] ready serving", "unready": "[80] ready", "leaving": "[80] ready serving terminating",
		})

		remove(c, c.Services, "web", metav1.DeletePropagationForeground)
		_, left := c.Endpoints.Get(ns, "web")
		expect(c, "slices and Endpoints left", []bool{len(c.slices()) > 0, left}, []bool{false, false})
	})
}

func TestNamedPortsAndHostnames(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.create("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: None, selector: {app: " +
			"web}, ports: [{port: 80, targetPort: http}]}}")
		c.createPod("app",
			"web", "hostname: first, subdomain: web, containers: [{name: app, image: v1, ports: [{name: http, "+
				"containerPort: 1}]}]")
		c.createPod("sidecar", "web",
			"hostname: second, initContainers: [{name: proxy, image: v1, restartPolicy: Always, ports: [{name: http, "+
				"containerPort: 2}]}],")
		c.createPod("udp", "web",
			"containers: [{name: app, image: v1, ports: [{name: http, containerPort: 3, protocol: UDP}]}]")
		expect(c, "EP-2", c.endpoints(), map[string]string{"app": "[1]", "sidecar": "[2]", "udp": "[]"})
		var hostnames []string
		for _, slice := range c.slices() {
			expect(c, "headless label", metav1.HasLabel(slice.ObjectMeta, corev1.IsHeadlessService), true)
			hostnames = append(hostnames, ptr.Deref(slice.Endpoints[0].Hostname, ""))
		}
		slices.Sort(hostnames)
		expect(c, "hostnames", hostnames, []string{"", "", "first"})
	})
}

func TestHandWrittenEndpointsAreMirrored(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.create("{apiVersion: v1, kind: Endpoints, metadata: {name: web}, subsets: [{addresses: [{ip: 192.0.2.1}], " +
			"notReadyAddresses: [{ip: 192.0.2.2}], ports: [{port: 5432}]}]}")
		expect(c, "without a Service", c.endpoints(), nil)
		c.create("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}")
		expect(c, "mirrored", c.endpoints(), map[string]string{"192.0.2.1": "[5432] ready", "192.0.2.2": "[5432]"})

		c.createPod("pod", "web", "")
		edit(c, c.Services, "web", func(service *corev1.Service) {
			service.Spec.Selector = map[string]string{"app": "web"}
		})
		expect(c, "with a selector", c.endpoints(), map[string]string{"pod": "[80]"})
	})
}

func TestOnePodRewritesOneSlice(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		c.create(webService, "")
		c.deploy("replicas: 150,")
		expect(c, "endpoints and slices", []int{len(c.endpoints()), len(c.slices())}, []int{150, 2})
		before := c.slices()
		c.report(c.active()[0], readiness(false))
		after := c.slices()
		expect(c, "exactly one changed", (before[0] == after[0]) != (before[1] == after[1]), true)
	})
}
