package volumes

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
)

const (
	defaultTokenSeconds = 3600
	longestTokenUse     = 24 * time.Hour
	// maxProjectedBytes bounds one volume, which can name a large key or field any number of times.
	maxProjectedBytes = 32 << 20
)

// projections sees a configMap, secret or downwardAPI volume as a projected one. It returns nil for other types.
func projections(volume *corev1.Volume) (sources []corev1.VolumeProjection, defaultMode *int32) {
	switch {
	case volume.Projected != nil:
		return append([]corev1.VolumeProjection{}, volume.Projected.Sources...), volume.Projected.DefaultMode
	case volume.ConfigMap != nil:
		v := volume.ConfigMap
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.LocalObjectReference, Items: v.Items, Optional: v.Optional,
		}}}, v.DefaultMode
	case volume.Secret != nil:
		v := volume.Secret
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.SecretName}, Items: v.Items, Optional: v.Optional,
		}}}, v.DefaultMode
	case volume.DownwardAPI != nil:
		v := volume.DownwardAPI
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.Items}}}, v.DefaultMode
	}
	return nil, nil
}

// projection collects the files of one volume.
type projection struct {
	pod         Pod
	defaultMode int32
	files       payload
	bytes       int
}

func (p *projection) checkSize() error {
	if p.bytes > maxProjectedBytes {
		return fmt.Errorf("its files would take over %d MiB of memory; list fewer sources or items",
			maxProjectedBytes>>20)
	}
	return nil
}

func (s *Set) project(pod Pod, volume *corev1.Volume) error {
	sources, mode := projections(volume)
	p := projection{pod: pod, defaultMode: ptr.Deref(mode, corev1.ProjectedVolumeSourceDefaultMode), files: payload{}}
	for _, source := range sources {
		var err error
		switch {
		case source.ConfigMap != nil:
			err = p.addConfigMap(source.ConfigMap)
		case source.Secret != nil:
			err = p.addSecret(source.Secret)
		case source.DownwardAPI != nil:
			err = p.addDownward(source.DownwardAPI)
		case source.ServiceAccountToken != nil:
			var value string
			value, err = s.token(pod, volume.Name, source.ServiceAccountToken)
			p.add(source.ServiceAccountToken.Path, []byte(value), nil)
		}
		if err := cmp.Or(err, p.checkSize()); err != nil {
			return err
		}
	}
	return p.files.publish(filepath.Join(s.memory, projected, volume.Name), func(dir string) error {
		return giveToFSGroup(pod.Pod.Pod, dir, 0o440)
	})
}

func (p *projection) add(path string, data []byte, mode *int32) {
	p.bytes += len(data)
	p.files[filepath.Clean(path)] = file{data, fs.FileMode(ptr.Deref(mode, p.defaultMode)).Perm()}
}

func (p *projection) addConfigMap(source *corev1.ConfigMapProjection) error {
	configMap, found := p.pod.ConfigMaps.Get(p.pod.Namespace, source.Name)
	if !found {
		return env.Missing("configmap", source.Name, source.Optional)
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return p.addKeys(data, source.Items, source.Optional, "configmap references non-existent config key")
}

func (p *projection) addSecret(source *corev1.SecretProjection) error {
	secret, found := p.pod.Secrets.Get(p.pod.Namespace, source.Name)
	if !found {
		return env.Missing("secret", source.Name, source.Optional)
	}
	return p.addKeys(secret.Data, source.Items, source.Optional, "references non-existent secret key")
}

func (p *projection) addKeys(data map[string][]byte, items []corev1.KeyToPath, optional *bool, complaint string) error {
	if len(items) == 0 {
		for key, value := range data {
			p.add(key, value, nil)
		}
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			p.add(item.Path, value, item.Mode)
		} else if !ptr.Deref(optional, false) {
			return fmt.Errorf("%s: %s", complaint, item.Key)
		}
	}
	return nil
}

func (p *projection) addDownward(source *corev1.DownwardAPIProjection) error {
	for _, item := range source.Items {
		var value string
		var err error
		if item.FieldRef != nil {
			value, err = p.pod.Field(item.FieldRef.FieldPath)
		} else if item.ResourceFieldRef != nil {
			value, err = p.pod.Resource(item.ResourceFieldRef, nil)
		}
		if err := cmp.Or(err, p.checkSize()); err != nil {
			return err
		}
		p.add(item.Path, []byte(value), item.Mode)
	}
	return nil
}

type token struct {
	value   string
	renewAt time.Time
}

// token returns the token in use until four fifths of its life have passed.
func (s *Set) token(pod Pod, volume string, source *corev1.ServiceAccountTokenProjection) (string, error) {
	key := volume + "/" + source.Path
	if held, found := s.tokens[key]; found && time.Now().Before(held.renewAt) {
		return held.value, nil
	}
	var audiences []string
	if source.Audience != "" {
		audiences = []string{source.Audience}
	}
	lifetime := time.Duration(ptr.Deref(source.ExpirationSeconds, defaultTokenSeconds)) * time.Second
	value, err := pod.Tokens.PodToken(pod.Pod.Pod, audiences, lifetime)
	if err != nil {
		return "", fmt.Errorf("failed to fetch token: %w", err)
	}
	if s.tokens == nil {
		s.tokens = map[string]token{}
	}
	s.tokens[key] = token{value, time.Now().Add(min(lifetime/5*4, longestTokenUse))}
	return value, nil
}

// NextRefresh is when a token is next due for renewal; zero if there is none.
func (s *Set) NextRefresh() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	var next time.Time
	for _, held := range s.tokens {
		if next.IsZero() || held.renewAt.Before(next) {
			next = held.renewAt
		}
	}
	return next
}
