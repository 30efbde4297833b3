package why

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
)

func TestAPortForwardThatIsNeverAnsweredIsGivenUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	cluster, err := Connect(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	p := restarted(0, 1, 0, "")
	p.Namespace, p.Name = "default", "web"
	cluster.repeatProbes(ctx, p)
	if len(p.replies) != 0 || len(p.snapshot.notes) != 1 {
		t.Errorf("got replies %v and notes %q", p.replies, p.snapshot.notes)
	}
}
