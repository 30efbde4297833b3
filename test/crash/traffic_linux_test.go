package crash

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// traffic sends POSTs, which Go's client does not repeat once it has sent them, and keeps what came of each.
type traffic struct {
	url    string
	client *http.Client

	mu       sync.Mutex
	requests []request
}

type request struct {
	span
	err error
}

func newTraffic(address string, keepAlive bool) *traffic {
	return &traffic{
		url:    "http://" + address,
		client: &http.Client{Timeout: testenv.Patience, Transport: &http.Transport{DisableKeepAlives: !keepAlive}},
	}
}

// shortConnectionPace makes four senders open up to 400 connections a second. In a long
// run that is more than a pod's address has ports for, if closed connections keep theirs.
const shortConnectionPace = 10 * time.Millisecond

// newShortConnections sends each request on a connection of its own, to the cluster IP and plain port of a Service.
func (s site) newShortConnections(name string) *traffic {
	service := must(s.Client.CoreV1().Services(metav1.NamespaceDefault).Get(s.t.Context(), name, metav1.GetOptions{}))
	tr := newTraffic(service.Spec.ClusterIP+":80/?time=0s", false)
	tr.client.Transport = &http.Transport{DisableKeepAlives: true, DialContext: s.Dial}
	return tr
}

// send is a chore, so a failed request is kept for judging and does not end it.
func (tr *traffic) send(int) error {
	from := time.Now()
	err := tr.post()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.requests = append(tr.requests, request{span{from, time.Now()}, err})
	return nil
}

func (tr *traffic) post() error {
	response, err := tr.client.Post(tr.url, "text/plain", strings.NewReader("order"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return err
}

func (tr *traffic) failures() (failures error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, request := range tr.requests {
		failures = errors.Join(failures, request.err)
	}
	return failures
}
