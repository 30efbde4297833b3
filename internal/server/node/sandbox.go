package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/node/volumes"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// The files that every container of a pod gets under /etc.
const (
	hostsFile    = "hosts"
	resolverFile = "resolv.conf"
)

func (n *Node) podWithSources(pod *corev1.Pod, ip string) volumes.Pod {
	return volumes.Pod{
		Pod: env.Pod{
			Pod: pod, IP: ip, HostIP: addressing.Gateway.String(), Allocatable: n.machine.capacity,
			ConfigMaps: n.registry.ConfigMaps, Secrets: n.registry.Secrets, Services: n.registry.Services,
		},
		Claims: n.registry.Claims, Volumes: n.registry.Volumes, Tokens: n.config.Tokens,
	}
}

// setUp makes the pod's volumes, then its network (INIT-1).
func (t taskRun) setUp(ctx context.Context) lifecycle.Event {
	if err := t.files.SetUp(t.node.podWithSources(t.pod, "")); err != nil {
		missing, _ := errors.AsType[*env.MissingError](err)
		// A controller puts that ConfigMap in each namespace, a moment after it is made.
		expected := missing != nil && missing.Name == kube.RootCAConfigMap &&
			time.Since(t.pod.CreationTimestamp.Time) < 2*time.Second
		return lifecycle.SandboxFailed{Reason: "FailedMount", Message: err.Error(), Quiet: expected}
	}
	ip, err := t.startSandbox(ctx)
	if err != nil {
		return lifecycle.SandboxFailed{
			Reason: "FailedCreatePodSandBox", Message: "Failed to create pod sandbox: " + err.Error(),
		}
	}
	return lifecycle.SandboxReady{IP: ip}
}

func (t taskRun) startSandbox(ctx context.Context) (ip string, err error) {
	pod := t.pod
	spec := runtime.SandboxSpec{
		PodUID: string(pod.UID), Hostname: hostname(pod), HostNetwork: pod.Spec.HostNetwork,
		SharePID: ptr.Deref(pod.Spec.ShareProcessNamespace, false), Sysctls: map[string]string{},
	}
	if full := fullName(pod); full != "" && ptr.Deref(pod.Spec.SetHostnameAsFQDN, false) {
		spec.Hostname = full
		if len(full) > 64 {
			return "", fmt.Errorf("FQDN %s is too long (64 characters is the max, %d characters requested)",
				full, len(full))
		}
	}
	if security := pod.Spec.SecurityContext; security != nil {
		for _, sysctl := range security.Sysctls {
			spec.Sysctls[sysctl.Name] = sysctl.Value
		}
	}
	// A deletion must not cut this short: the sandbox could then appear after it was cleared away.
	sandbox, err := t.node.runtime.StartSandbox(context.WithoutCancel(ctx), spec)
	if err != nil {
		return "", err
	}
	if admit := t.node.config.Admit; admit != nil {
		if err := admit(pod, sandbox.IP); err != nil {
			return "", err
		}
	}
	ip = sandbox.IP.String()
	return ip, errors.Join(t.files.WriteFile(hostsFile, hosts(pod, ip)),
		t.files.WriteFile(resolverFile, resolver(pod, searchDomains(t.node.config.HostResolver))))
}

func hostname(pod *corev1.Pod) string {
	if pod.Spec.HostNetwork {
		return pod.Spec.NodeName
	}
	name := cmp.Or(pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), 63)], "-.")
}

// fullName is empty for a pod without a subdomain.
func fullName(pod *corev1.Pod) string {
	if pod.Spec.Subdomain == "" || pod.Spec.HostNetwork {
		return ""
	}
	return strings.Join([]string{hostname(pod), pod.Spec.Subdomain, pod.Namespace, "svc", addressing.Domain}, ".")
}

func hosts(pod *corev1.Pod, ip string) []byte {
	text := []byte(
		"# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")
	text = fmt.Appendf(text, "%s\t%s\n", ip, strings.TrimSpace(fullName(pod)+"\t"+hostname(pod)))
	if len(pod.Spec.HostAliases) > 0 {
		text = append(text, "\n# Entries added by HostAliases.\n"...)
	}
	for _, alias := range pod.Spec.HostAliases {
		text = fmt.Appendf(text, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return text
}

// resolver writes resolv.conf. The host's own name servers are out of a pod's reach, so under the
// policy Default it still asks the cluster's, which forwards.
func resolver(pod *corev1.Pod, hostSearch []string) []byte {
	var servers, search, options []string
	policy := pod.Spec.DNSPolicy
	if policy != corev1.DNSNone {
		servers = []string{addressing.DNS.String()}
	}
	clusterFirst := policy == corev1.DNSClusterFirst && !pod.Spec.HostNetwork
	if clusterFirst || policy == corev1.DNSClusterFirstWithHostNet {
		search = []string{pod.Namespace + ".svc." + addressing.Domain, "svc." + addressing.Domain, addressing.Domain}
		options = []string{"ndots:5"}
	}
	if policy != corev1.DNSNone {
		search = appendNew(search, hostSearch)
	}
	if config := pod.Spec.DNSConfig; config != nil {
		servers, search = appendNew(servers, config.Nameservers), appendNew(search, config.Searches)
		for _, option := range config.Options {
			options = slices.DeleteFunc(options, func(o string) bool {
				return strings.HasPrefix(o+":", option.Name+":")
			})
			options = append(options, strings.TrimSuffix(option.Name+":"+ptr.Deref(option.Value, ""), ":"))
		}
	}
	var text []byte
	if len(search) > 0 {
		text = fmt.Appendf(text, "search %s\n", strings.Join(search, " "))
	}
	for _, server := range servers {
		text = fmt.Appendf(text, "nameserver %s\n", server)
	}
	if len(options) > 0 {
		text = fmt.Appendf(text, "options %s\n", strings.Join(strings.Fields(strings.Join(options, " ")), " "))
	}
	return text
}

// searchDomains reads a resolv.conf. A host that has none has no domains.
func searchDomains(path string) (domains []string) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil
	}
	for _, domain := range config.Search {
		if domain != "." { // systemd-resolved's way to say that there are none
			domains = append(domains, strings.TrimSuffix(domain, "."))
		}
	}
	return domains
}

func appendNew(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
