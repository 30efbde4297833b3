package supply

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// StandIn takes the place of something that runs outside the cluster in production, such as a managed database.
type StandIn struct {
	// Files are started, and are ready, before anything else is applied.
	Files *manifest.Set
	// Service is the one in Files that answers to Hosts. It may be empty if Files hold only one.
	Service string
	// Hosts are the production host names.
	Hosts []string
}

func (s StandIn) String() string { return strings.Join(s.Files.Inputs, ", ") }

func (p *planner) planStandIns() error {
	namespace := p.releaseNamespace()
	var problems []error
	for _, standIn := range p.request.StandIns {
		err := p.planStandIn(standIn, namespace)
		if err != nil {
			problems = append(problems, fmt.Errorf("the stand-in %s: %w", standIn, err))
		}
	}
	return errors.Join(problems...)
}

// releaseNamespace is where a stand-in's objects go if they name none: beside the pods, if those share one.
func (p *planner) releaseNamespace() string {
	var namespaces []string
	for _, pod := range p.pods {
		namespaces = append(namespaces, pod.Namespace())
	}
	if namespaces = slices.Compact(namespaces); len(namespaces) == 1 {
		return namespaces[0]
	}
	return corev1.NamespaceDefault
}

func (p *planner) planStandIn(standIn StandIn, namespace string) error {
	if err := standIn.Files.Validate(); err != nil {
		return err
	}
	files, err := inNamespace(standIn.Files, namespace)
	if err != nil {
		return err
	}
	if err := exemptFromPolicies(files); err != nil {
		return err
	}
	var names []string
	for i := range files.Documents {
		s := source{Document: &files.Documents[i], object: files.Documents[i].Object}
		if other, held := p.held[s.key()]; held && s.key().kind != "Namespace" {
			return fmt.Errorf("%s is also defined at %s; keep a stand-in's files out of -f, and its names its own",
				s.Name(), other.Place())
		}
		names = append(names, s.Name())
	}
	p.read(files, false)
	p.first = append(p.first, files)
	item := Item{Kind: "StandIn", Name: standIn.String(), Detail: strings.Join(names, ", ") + ", started first"}
	if len(standIn.Hosts) > 0 || standIn.Service != "" {
		service, err := serviceOf(files, standIn.Service)
		if err != nil {
			return err
		}
		if err := p.alias(standIn.Hosts, service); err != nil {
			return err
		}
		if len(standIn.Hosts) > 0 {
			item.Detail += "; " + service.Name() + " answers to " + strings.Join(standIn.Hosts, ", ")
		}
	}
	p.list(item)
	return nil
}

func (p *planner) isStandIn(s source) bool {
	return slices.ContainsFunc(p.first, func(set *manifest.Set) bool {
		return slices.ContainsFunc(set.Documents, func(d manifest.Document) bool { return d.Object == s.Object })
	})
}

// inNamespace returns a copy of the files in which every object that can have a namespace has one.
func inNamespace(files *manifest.Set, namespace string) (*manifest.Set, error) {
	moved := *files
	moved.Documents = slices.Clone(files.Documents)
	for i := range moved.Documents {
		document := &moved.Documents[i]
		if document.Namespace() == "" || document.Object.GetNamespace() != "" {
			continue
		}
		var written unstructured.Unstructured
		err := written.UnmarshalJSON(document.JSON)
		if err == nil {
			written.SetNamespace(namespace)
			document.JSON, err = written.MarshalJSON()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", document.Where(), err)
		}
		document.Object = document.Object.DeepCopyObject().(kube.Object)
		document.Object.SetNamespace(namespace)
	}
	return &moved, nil
}

func serviceOf(files *manifest.Set, name string) (*manifest.Document, error) {
	var names []string
	var found []*manifest.Document
	for i := range files.Documents {
		if service, is := files.Documents[i].Object.(*corev1.Service); is {
			names = append(names, service.Name)
			if cmp.Or(name, service.Name) == service.Name {
				found = append(found, &files.Documents[i])
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(names) == 0:
		return nil, errors.New("it has no Service to answer to its hosts; add one")
	default:
		return nil, fmt.Errorf("name one of its Services to answer to its hosts: %s", strings.Join(names, ", "))
	}
}

func (p *planner) alias(hosts []string, service *manifest.Document) error {
	target := service.Object.GetName() + "." + service.Namespace() + ".svc." + addressing.Domain
	for _, written := range hosts {
		host := strings.ToLower(strings.TrimSuffix(written, "."))
		_, notAnAddress := netip.ParseAddr(host)
		switch {
		case notAnAddress == nil:
			return fmt.Errorf("%q is an address, and a stand-in answers only to names; give the pods a name", written)
		case len(validation.IsDNS1123Subdomain(host)) > 0:
			return fmt.Errorf("%q is not a host name; give it with no scheme, port or wildcard", written)
		case strings.HasSuffix(host, "."+addressing.Domain):
			return fmt.Errorf("%q is a name inside the cluster; give the stand-in's Service that name and namespace",
				written)
		case cmp.Or(p.Aliases[host], target) != target:
			return fmt.Errorf("another stand-in answers to %q already", written)
		}
		p.Aliases[host] = target
	}
	return nil
}

// planHookServices starts a file of stores first if a pre-install hook names a Service in it. That holds only for
// a plain file: Helm would not have the objects of the hook's own release ready for it.
func (p *planner) planHookServices() {
	byFile := map[string][]manifest.Document{}
	var order []string
	for _, document := range p.request.Files.Documents {
		if byFile[document.File] == nil {
			order = append(order, document.File)
		}
		byFile[document.File] = append(byFile[document.File], document)
	}
	for _, file := range order {
		set := &manifest.Set{Documents: byFile[file]}
		ofTheRelease := slices.ContainsFunc(set.Documents, func(d manifest.Document) bool {
			return d.Hook != nil || d.Rendered || d.Template != ""
		})
		if ofTheRelease || !p.standsAlone(file) {
			continue
		}
		if hook, service := p.hookThatNames(set); hook != "" {
			p.first = append(p.first, set)
			p.list(Item{
				Kind: "StandIn", Name: file,
				Detail: "started before the hooks, since " + hook + " names its " + service,
			})
		}
	}
}

// standsAlone reports whether a file runs only stores, which need no object of another file.
func (p *planner) standsAlone(file string) bool {
	for _, pod := range p.pods {
		if pod.File != file {
			continue
		}
		if !p.request.IsStore(pod.object) {
			return false
		}
		needs := []key{
			{"ServiceAccount", pod.Namespace(), pod.spec.ServiceAccountName},
			{"PriorityClass", "", pod.spec.PriorityClassName},
		}
		for _, use := range manifest.Uses(pod.spec, pod.path) {
			needs = append(needs, key{use.Kind, pod.Namespace(), use.Name})
		}
		for _, volume := range pod.spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil {
				needs = append(needs, key{"PersistentVolumeClaim", pod.Namespace(), claim.ClaimName})
			}
		}
		if slices.ContainsFunc(needs, func(k key) bool { return p.held[k].object != nil && p.held[k].File != file }) {
			return false
		}
	}
	return true
}

func (p *planner) hookThatNames(set *manifest.Set) (hook, service string) {
	for _, document := range set.Documents {
		if _, is := document.Object.(*corev1.Service); !is {
			continue
		}
		for _, pod := range p.pods {
			if pod.Hook != nil && !pod.Hook.Post && !pod.later && p.tellsOf(pod, document.Object.GetName()) {
				return pod.Name(), document.Name()
			}
		}
	}
	return "", ""
}
