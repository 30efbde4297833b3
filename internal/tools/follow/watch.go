package follow

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Source names the objects to watch. An empty namespace means all.
type Source struct {
	API                 rest.Interface
	Resource, Namespace string
	Filter              metav1.ListOptions
	// OnBreak, if set, hears of each failure to list or watch. The objects may be out of date from then on,
	// since an informer waits up to a minute between its tries.
	OnBreak func(error)
}

// plainList makes an informer list and then watch: older clusters fail streamed lists slowly.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

// reportingBreaks passes the failures of a source to onBreak, unless its context has ended.
func reportingBreaks(source *cache.ListWatch, onBreak func(error)) *cache.ListWatch {
	report := func(ctx context.Context, err error) error {
		if err != nil && ctx.Err() == nil {
			onBreak(err)
		}
		return err
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			return list, report(ctx, err)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			changes, err := source.WatchWithContext(ctx, options)
			return changes, report(ctx, err)
		},
	}
}

// Watch follows objects on a goroutine of running, until ctx ends. It returns once it has seen those
// that exist, with a function that lists the current ones, which are shared. saw may be nil.
func Watch[T runtime.Object](
	ctx context.Context, running *sync.WaitGroup, from Source, kind T, saw func(T, Observed),
) (current func() []T, err error) {
	source := cache.NewFilteredListWatchFromClient(from.API,
		from.Resource, from.Namespace, func(o *metav1.ListOptions) {
			o.LabelSelector, o.FieldSelector = from.Filter.LabelSelector, from.Filter.FieldSelector
		})
	// An informer retries a refusal for ever, so ask once first.
	if _, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("list %s: %w", from.Resource, err)
	}
	if from.OnBreak != nil {
		source = reportingBreaks(source, from.OnBreak)
	}
	handle := func(item any, observed Observed) {
		if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		if object, ok := item.(T); ok && saw != nil {
			observed.Time = time.Now()
			saw(object, observed)
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: plainList{source},
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(item any, initial bool) { handle(item, Observed{Old: initial}) },
			UpdateFunc: func(old, item any) {
				// After a broken watch the informer lists again, and reports each name that it knew as an update.
				switch was, now := old.(metav1.Object), item.(metav1.Object); {
				case was.GetUID() != now.GetUID():
					handle(old, Observed{Gone: true})
				case was.GetResourceVersion() == now.GetResourceVersion():
					return
				}
				handle(item, Observed{})
			},
			DeleteFunc: func(item any) { handle(item, Observed{Gone: true}) },
		},
	})
	running.Go(func() { informer.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, ctx.Err()
	}
	return func() (objects []T) {
		for _, item := range store.List() {
			objects = append(objects, item.(T))
		}
		return objects
	}, nil
}
