package crash

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// counter is one object that several writers race to change, each adding 1 to a key of its own.
// So a lost update shows in a writer's key, and a missed or repeated change in the sum.
type counter struct {
	site
	maps         typedcorev1.ConfigMapInterface
	acknowledged sync.Map // by key, the last count that the server confirmed

	// The watcher's own.
	seen                *corev1.ConfigMap
	delivered, expiries int
}

func (s site) newCounter() *counter {
	c := &counter{site: s, maps: s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)}
	c.seen = must(c.maps.Create(s.t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "counter"}, Data: map[string]string{"0": "0"}},
		metav1.CreateOptions{}))
	return c
}

func count(object *corev1.ConfigMap, key string) int {
	n, _ := strconv.Atoi(object.Data[key]) // 0 before the first write
	return n
}

func sum(object *corev1.ConfigMap) (total int) {
	for key := range object.Data {
		total += count(object, key)
	}
	return total
}

func (c *counter) read() (object *corev1.ConfigMap, err error) {
	err = testenv.Await(func() (err error) {
		object, err = c.maps.Get(c.t.Context(), "counter", metav1.GetOptions{})
		return err
	})
	return object, err
}

func (c *counter) increment(writer int) error {
	key := strconv.Itoa(writer)
	for {
		object, err := c.read()
		if err != nil {
			return err
		}
		have := count(object, key)
		if confirmed, ok := c.acknowledged.Load(key); ok && have < confirmed.(int) {
			return fmt.Errorf("the write of %d was acknowledged, and the count is %d", confirmed, have)
		}
		object.Data[key] = strconv.Itoa(have + 1)
		if _, err := c.maps.Update(c.t.Context(), object, metav1.UpdateOptions{}); err == nil {
			c.acknowledged.Store(key, have+1)
			return nil
		}
	}
}

// follow watches from the last change that it saw, until the watch breaks.
func (c *counter) follow(ctx context.Context) error {
	changes, err := c.maps.Watch(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=counter", ResourceVersion: c.seen.ResourceVersion,
	})
	if err != nil {
		return c.resume(err)
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if change.Type == watch.Error {
			return c.resume(apierrors.FromObject(change.Object))
		}
		object := change.Object.(*corev1.ConfigMap)
		if sum(object) != sum(c.seen)+1 {
			return fmt.Errorf("the watch went from change %d to change %d", sum(c.seen), sum(object))
		}
		c.seen = object
		c.delivered++
	}
	return nil
}

// resume reads afresh after a 410, the only way in which a watch may skip.
func (c *counter) resume(cause error) (err error) {
	if apierrors.IsResourceExpired(cause) {
		c.expiries++
		c.seen, err = c.read()
	}
	return err
}

func (c *counter) verify() {
	object := must(c.read())
	for key, confirmed := range c.acknowledged.Range {
		if have := count(object, key.(string)); have != confirmed.(int) {
			c.t.Errorf("writer %s was last told %d, and the count is %d", key, confirmed, have)
		}
	}
	if c.delivered == 0 {
		c.t.Error("the watch delivered nothing")
	}
}
