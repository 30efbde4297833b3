package settings

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

var (
	hostInURL    = regexp.MustCompile(`://(?:\S*@)?([A-Za-z0-9.-]+)`)
	hostAndPort  = regexp.MustCompile(`^([A-Za-z0-9.-]+)(:\d+)?$`)
	hostVariable = regexp.MustCompile(`(?i)(host|hostname|addr|address|endpoint|server|broker)s?$`)
)

// hostsCalled lists the hosts in a pod's variables, those from ConfigMaps included. Secrets are not read, since
// what is found may be written to a file that is committed.
func hostsCalled(files *manifest.Set, pod *corev1.PodSpec) (hosts []string) {
	add := func(name, value string) {
		for _, match := range hostInURL.FindAllStringSubmatch(value, -1) {
			hosts = append(hosts, strings.ToLower(match[1]))
		}
		if match := hostAndPort.FindStringSubmatch(value); match != nil && hostVariable.MatchString(name) {
			hosts = append(hosts, strings.ToLower(match[1]))
		}
	}
	for c := range kube.Containers(pod) {
		for _, variable := range c.Env {
			add(variable.Name, variable.Value)
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				add(variable.Name, configMap(files, from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key])
			}
		}
		for _, from := range c.EnvFrom {
			if from.ConfigMapRef != nil {
				for name, value := range configMap(files, from.ConfigMapRef.Name) {
					add(name, value)
				}
			}
		}
	}
	return hosts
}

func configMap(files *manifest.Set, name string) map[string]string {
	for _, document := range files.Documents {
		if found, is := document.Object.(*corev1.ConfigMap); is && found.Name == name {
			return found.Data
		}
	}
	return nil
}

// serviceAt names the Service that a host would be in a namespace, or returns "".
func serviceAt(host, namespace string) string {
	name, domain, _ := strings.Cut(host, ".")
	if slices.Contains([]string{"", namespace, namespace + ".svc", namespace + ".svc.cluster.local"}, domain) {
		return name
	}
	return ""
}

// outsideHosts lists the hosts that the pods call, and that nothing in the files answers to.
func outsideHosts(files *manifest.Set) []string {
	called := map[string]string{} // each with its caller's namespace
	own := map[string]bool{"localhost": true, "kubernetes": true}
	for _, document := range files.Documents {
		if pod, _ := kube.PodSpec(document.Object); pod != nil {
			for _, host := range hostsCalled(files, pod) {
				called[host] = document.Namespace()
			}
		}
		switch object := document.Object.(type) {
		case *corev1.Service:
			own[object.Name] = true
			if object.Spec.ExternalName != "" {
				called[strings.TrimSuffix(object.Spec.ExternalName, ".")] = ""
			}
		case *networkingv1.Ingress:
			for _, rule := range object.Spec.Rules {
				own[rule.Host] = rule.Host != ""
			}
		}
	}
	maps.DeleteFunc(called, func(host, namespace string) bool {
		_, notAddress := netip.ParseAddr(host)
		_, podsService, _ := strings.Cut(host, ".") // as in db-0.db
		isOwn := own[host] || own[serviceAt(host, namespace)] || own[serviceAt(podsService, namespace)]
		return isOwn || notAddress == nil || new(hostName).parse(host) != nil
	})
	return slices.Sorted(maps.Keys(called))
}
