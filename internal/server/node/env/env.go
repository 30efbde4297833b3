// Package env works out a container's environment and command line, and the
// facts about a pod that the downward API offers.
package env

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Getter finds objects of one kind.
type Getter[T any] interface {
	Get(namespace, name string) (T, bool)
}

// Lister also lists them.
type Lister[T any] interface {
	Getter[T]
	List(namespace string) []T
}

// Pod is a pod together with the objects that its variables refer to.
type Pod struct {
	*corev1.Pod
	IP, HostIP string
	// Allocatable stands in for a limit that a container lacks.
	Allocatable corev1.ResourceList
	ConfigMaps  Getter[*corev1.ConfigMap]
	Secrets     Getter[*corev1.Secret]
	Services    Lister[*corev1.Service]
}

// MissingError says that an object that the pod needs does not exist.
type MissingError struct{ Kind, Name string }

func (e *MissingError) Error() string { return fmt.Sprintf("%s %q not found", e.Kind, e.Name) }

// Resolve returns the container's variables, less its image's (ENV-1, ENV-2).
func (p Pod) Resolve(container *corev1.Container) (*Vars, error) {
	vars := p.serviceVars()
	for _, source := range container.EnvFrom {
		values, err := p.allOf(source)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			vars.Set(source.Prefix+key, values[key])
			if vars.bytes > maxBytes {
				return nil, tooLarge("the variables of envFrom")
			}
		}
	}
	for _, v := range container.Env {
		if err := p.define(vars, container, v); err != nil {
			return nil, err
		}
	}
	for _, name := range vars.names {
		if strings.ContainsRune(vars.values[name], 0) {
			return nil, fmt.Errorf("environment variable %s holds a NUL byte; mount binary data as a volume instead",
				name)
		}
	}
	return vars, nil
}

// define adds one entry of env to vars.
func (p Pod) define(vars *Vars, container *corev1.Container, v corev1.EnvVar) error {
	value, fits := Expand(v.Value, vars.Lookup, maxBytes)
	if v.ValueFrom != nil {
		referenced, found, err := p.valueFrom(container, v.ValueFrom)
		if err != nil || !found {
			return err
		}
		value = referenced
	}
	vars.Set(v.Name, value)
	if !fits || vars.bytes > maxBytes {
		return tooLarge("the environment, up to the variable " + v.Name + ",")
	}
	return nil
}

// CommandLine combines command and args with the image's ENTRYPOINT and CMD (ENV-3).
func CommandLine(container *corev1.Container, vars *Vars, entrypoint, cmd []string) ([]string, error) {
	own, err := vars.Expand("command and args", slices.Concat(container.Command, container.Args))
	switch {
	case err != nil:
		return nil, err
	case len(container.Command) > 0:
		return own, nil
	case len(container.Args) > 0:
		return slices.Concat(entrypoint, own), nil
	}
	return slices.Concat(entrypoint, cmd), nil
}

func (p Pod) allOf(source corev1.EnvFromSource) (map[string]string, error) {
	switch {
	case source.ConfigMapRef != nil:
		return p.configMap(source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
	case source.SecretRef != nil:
		return p.secret(source.SecretRef.Name, source.SecretRef.Optional)
	}
	return nil, nil
}

func (p Pod) configMap(name string, optional *bool) (map[string]string, error) {
	if configMap, found := p.ConfigMaps.Get(p.Namespace, name); found {
		return configMap.Data, nil
	}
	return nil, Missing("configmap", name, optional)
}

func (p Pod) secret(name string, optional *bool) (map[string]string, error) {
	secret, found := p.Secrets.Get(p.Namespace, name)
	if !found {
		return nil, Missing("secret", name, optional)
	}
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values, nil
}

// Missing is the error for an absent object, or nil if it is optional.
func Missing(kind, name string, optional *bool) error {
	if ptr.Deref(optional, false) {
		return nil
	}
	return &MissingError{kind, name}
}

func (p Pod) valueFrom(container *corev1.Container, source *corev1.EnvVarSource) (value string, found bool, err error) {
	pick := func(values map[string]string, err error, kind, name, key string, optional *bool) (string, bool, error) {
		value, found := values[key]
		if err == nil && !found && !ptr.Deref(optional, false) {
			err = fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, p.Namespace, name)
		}
		return value, found, err
	}
	switch {
	case source.FieldRef != nil:
		value, err = p.Field(source.FieldRef.FieldPath)
	case source.ResourceFieldRef != nil:
		value, err = p.Resource(source.ResourceFieldRef, container)
	case source.ConfigMapKeyRef != nil:
		ref := source.ConfigMapKeyRef
		values, err := p.configMap(ref.Name, ref.Optional)
		return pick(values, err, "ConfigMap", ref.Name, ref.Key, ref.Optional)
	case source.SecretKeyRef != nil:
		ref := source.SecretKeyRef
		values, err := p.secret(ref.Name, ref.Optional)
		return pick(values, err, "Secret", ref.Name, ref.Key, ref.Optional)
	}
	return value, true, err
}

// serviceVars names the API's Service and, unless the pod declines, those of its namespace.
func (p Pod) serviceVars() *Vars {
	var services []*corev1.Service
	if api, found := p.Services.Get(metav1.NamespaceDefault, "kubernetes"); found {
		services = append(services, api)
	}
	if ptr.Deref(p.Spec.EnableServiceLinks, true) {
		services = append(services, p.Services.List(p.Namespace)...)
	}
	vars := &Vars{}
	for _, service := range services {
		if ip := service.Spec.ClusterIP; ip != "" && ip != corev1.ClusterIPNone && len(service.Spec.Ports) > 0 {
			addService(vars, service)
		}
	}
	return vars
}

func addService(vars *Vars, service *corev1.Service) {
	shout := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	prefix, ip := shout(service.Name), service.Spec.ClusterIP
	vars.Set(prefix+"_SERVICE_HOST", ip)
	for i, port := range service.Spec.Ports {
		number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(port.Protocol))
		url := protocol + "://" + net.JoinHostPort(ip, number)
		if i == 0 {
			vars.Set(prefix+"_SERVICE_PORT", number)
			vars.Set(prefix+"_PORT", url)
		}
		if port.Name != "" {
			vars.Set(prefix+"_SERVICE_PORT_"+shout(port.Name), number)
		}
		link := prefix + "_PORT_" + number + "_" + shout(protocol)
		vars.Set(link, url)
		vars.Set(link+"_PROTO", protocol)
		vars.Set(link+"_PORT", number)
		vars.Set(link+"_ADDR", ip)
	}
}
