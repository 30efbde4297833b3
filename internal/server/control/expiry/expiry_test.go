package expiry

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestLargeEventsExpireEarlyAndTheNewestStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := registry.InMemory()
		go Run(t.Context(), reg, slog.New(slog.DiscardHandler))
		message := strings.Repeat("x", 1<<20)
		for i := range 60 {
			_, err := reg.Events.Create(&corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: "default", Name: strconv.Itoa(i)},
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "default"}, Message: message,
			})
			testkit.Must(t, err)
			time.Sleep(time.Second)
		}
		_, hasNewest := reg.Events.Get("default", "59")
		if kept := len(reg.Events.List("")); kept*len(message) > mostBytes || !hasNewest {
			t.Errorf("%d events are kept; the newest is among them: %v", kept, hasNewest)
		}
	})
}
