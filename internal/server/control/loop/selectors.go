package loop

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selectors finds the objects whose selector matches another object, without
// trying every selector of the namespace. The zero value is ready for use.
type Selectors struct {
	mu      sync.Mutex
	filed   map[Key]bucket
	buckets map[bucket]map[string]labels.Selector
}

// A selector is filed under one label that it demands, or under the empty
// label if it demands no exact value.
type bucket struct{ namespace, label, value string }

// Set records the selector of key. A nil selector forgets the key.
func (s *Selectors) Set(key Key, selector labels.Selector) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if former, ok := s.filed[key]; ok {
		delete(s.filed, key)
		delete(s.buckets[former], key.Name)
		if len(s.buckets[former]) == 0 {
			delete(s.buckets, former)
		}
	}
	if selector == nil {
		return
	}
	if s.filed == nil {
		s.filed, s.buckets = map[Key]bucket{}, map[bucket]map[string]labels.Selector{}
	}
	home := s.emptiestBucket(key.Namespace, selector)
	if s.buckets[home] == nil {
		s.buckets[home] = map[string]labels.Selector{}
	}
	s.filed[key], s.buckets[home][key.Name] = home, selector
}

func (s *Selectors) emptiestBucket(namespace string, selector labels.Selector) bucket {
	best := bucket{namespace: namespace}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		value, exact := selector.RequiresExactMatch(requirement.Key())
		candidate := bucket{namespace, requirement.Key(), value}
		emptier := best.label == "" || len(s.buckets[candidate]) < len(s.buckets[best])
		if exact && emptier {
			best = candidate
		}
	}
	return best
}

// Matching visits the keys in the object's namespace whose selector matches it.
func (s *Selectors) Matching(object metav1.Object, visit func(Key)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	namespace, set := object.GetNamespace(), labels.Set(object.GetLabels())
	search := func(b bucket) {
		for name, selector := range s.buckets[b] {
			if selector.Matches(set) {
				visit(Key{Namespace: namespace, Name: name})
			}
		}
	}
	search(bucket{namespace: namespace})
	for label, value := range set {
		search(bucket{namespace, label, value})
	}
}

// Selector converts a selector of the API. One that is missing or malformed selects nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	converted, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return converted
}
