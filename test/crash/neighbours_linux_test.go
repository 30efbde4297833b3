package crash

import (
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// probed logs each probe as it arrives.
const probed = `
apiVersion: v1
kind: Pod
metadata: {name: probed}
spec:
  containers:
  - name: app
    image: demo
    command: [evenkeel, demo-server, --on-term=exit, --log-arrivals]
    readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 1, timeoutSeconds: 60}
`

// probeGaps waits for count more probes, and returns how far the gaps between them were from the period.
func (s site) probeGaps(count int) (errs []time.Duration) {
	s.t.Helper()
	since := time.Now()
	testenv.Eventually(s.t, "probes", func() error {
		log, err := s.pods().GetLogs("probed", &corev1.PodLogOptions{Timestamps: true}).DoRaw(s.t.Context())
		var last time.Time
		errs = nil
		for line := range strings.Lines(string(log)) {
			stamp, _, _ := strings.Cut(line, " ")
			at := must(time.Parse(time.RFC3339Nano, stamp))
			if last.After(since) {
				errs = append(errs, (at.Sub(last) - time.Second).Abs())
			}
			last = at
		}
		if len(errs) < count {
			return fmt.Errorf("%d of %d (%w)", len(errs), count, err)
		}
		return nil
	})
	return errs
}

// The test asks only that probes go on; how punctually is in its log.
func TestBadNeighboursAreBoundedAndProbesGoOn(t *testing.T) {
	testenv.NeedRoot(t) // without a cgroup nothing would stop the forks
	s := newSite(t)
	s.Apply(t, probed+"---"+web("steady", 1))
	s.settle("steady")
	must(s.awaitPod("probed", ready))
	alone := s.probeGaps(3)

	// A watcher that never reads, with more to send it than any buffer holds.
	stalled := must(s.Client.CoreV1().RESTClient().Get().Resource("configmaps").Param("watch",
		"true").Stream(t.Context()))
	defer stalled.Close()
	for i := range 40 {
		object := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "big-" + strconv.Itoa(i)},
			Data:       map[string]string{"text": strings.Repeat("x", 500<<10)},
		}
		must(s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(), object, metav1.CreateOptions{}))
	}
	// Clients that connect and say nothing.
	for _, address := range []string{must(url.Parse(s.Config.Host)).Host, s.address("steady",
		80), s.address("steady", 81)} {
		for range 200 {
			defer must(net.Dial("tcp", address)).Close()
		}
	}
	check(s.create(script("flood", "exec timeout 60 yes flood", "")))
	// The loop ends, so that a limit that failed would cost the machine no more than this.
	check(s.create(script("forks",
		"(i=0; while [ $((i+=1)) -le 5000 ]; do sleep 600 & done; echo unlimited); echo over; exec sleep 600", "")))
	testenv.Eventually(t, "the forks to end", func() error {
		if log := must(s.log("forks")); !strings.Contains(log, "over") {
			return fmt.Errorf("the log is %q", log)
		}
		return nil
	})
	crowded := s.probeGaps(5)

	if log := must(s.log("forks")); strings.Contains(log, "unlimited") {
		t.Error("nothing stopped the forks")
	}
	var logBytes int64
	check(filepath.WalkDir(filepath.Join(s.DataDir, "logs"), func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil { // rotation may have taken it
			logBytes += info.Size()
		}
		return nil
	}))
	if logBytes == 0 || logBytes > 64<<20 {
		t.Errorf("the logs take %d bytes", logBytes)
	}
	if err := newTraffic(s.address("steady", 81), false).post(); err != nil {
		t.Error(err)
	}
	t.Logf("probes off their period, alone: %s; beside bad neighbours: %s", spread(alone), spread(crowded))
}
