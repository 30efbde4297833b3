package control_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/deployment"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// Pods of these images get ready, and then do as they are named.
const (
	failing  = "failing"
	refusing = "refusing"
	hanging  = "hanging"
)

// scriptedProxy gives the ready pods 50 requests a second, in turn.
type scriptedProxy struct {
	mu     sync.Mutex
	counts map[types.UID]route.Answers
	failed int
	// pinnedTo, if set, is the only image that gets requests, as with kept connections.
	pinnedTo     string
	databaseDown bool
	unreachable  bool
}

func (p *scriptedProxy) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *scriptedProxy) answers(_ context.Context, pods []types.UID) (map[types.UID]route.Answers, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unreachable {
		return nil, errors.New("the proxy does not answer")
	}
	counts := map[types.UID]route.Answers{}
	for _, uid := range pods {
		counts[uid] = p.counts[uid]
	}
	return counts, nil
}

func (p *scriptedProxy) request(pods []*corev1.Pod, turn int) {
	pods = workload.Filter(pods, func(pod *corev1.Pod) bool {
		return kube.IsReady(pod) && strings.HasPrefix(pod.Spec.Containers[0].Image, p.pinnedTo)
	})
	if len(pods) == 0 {
		return
	}
	pod := pods[turn%len(pods)]
	counts := p.counts[pod.UID]
	switch image := pod.Spec.Containers[0].Image; {
	case image == refusing:
		counts.Refused++
	case image == hanging:
		counts.Waiting++
	case image == failing || p.databaseDown:
		counts.Total++
		counts.Failed++
		p.failed++
	default:
		counts.Total++
	}
	p.counts[pod.UID] = counts
}

// deployUnderLoad rolls v1 out with the annotation, and sends it requests from then on.
func (c *cluster) deployUnderLoad(spec string) *scriptedProxy {
	p := &scriptedProxy{counts: map[types.UID]route.Answers{}}
	c.config.Answers = p.answers
	c.restart()
	c.deploy(spec)
	edit(c, c.Deployments, "web", func(d *appsv1.Deployment) {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, deployment.RollbackAnnotation, "true")
	})
	c.t.Cleanup(background(func(ctx context.Context) {
		for turn := 0; ctx.Err() == nil; turn++ {
			time.Sleep(20 * time.Millisecond)
			p.set(func() { p.request(c.active(), turn) })
		}
	}))
	return p
}

func (c *cluster) expectEvent(reason, part string) {
	c.t.Helper()
	if events := c.events(reason); len(events) != 1 || !strings.Contains(events[0], part) {
		c.t.Fatalf("the %s events are %q, want one with %q", reason, events, part)
	}
}

func (c *cluster) expectSettledOn(image string) {
	c.t.Helper()
	replicas := int(*get(c, c.Deployments, "web").Spec.Replicas)
	expect(c, "pods", images(c.active()), slices.Repeat([]string{image}, replicas))
	expect(c, "condition", c.progress(), "True NewReplicaSetAvailable")
}

var strategies = map[string]string{
	"the default": "replicas: 4,",
	"one replica": "replicas: 1,",
	"no surge":    "replicas: 4, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}},",
	"all at once": "replicas: 4, strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 100%}},",
	"impatient":   "replicas: 4, progressDeadlineSeconds: 3,",
	"no deadline": "replicas: 4, progressDeadlineSeconds: 2147483647,",
}

func TestCanaryStopsABadReleaseAndPassesAGoodOne(t *testing.T) {
	for name, spec := range strategies {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				proxy := c.deployUnderLoad(spec)
				steps := c.watchSizes()
				c.setImage(failing)
				c.pass(4 * time.Second)
				expect(c, "condition", c.progress(), "False ProgressDeadlineExceeded")
				expect(c, "bad pods left", c.sizes()[failing], 0)
				c.restart()
				c.pass(10 * time.Second)
				c.expectEvent("RolledBack", "Revision 2 failed")
				expect(c, "template", get(c, c.Deployments, "web").Spec.Template.Spec.Containers[0].Image, "v1")
				expect(c, "the bad set's sizes", workload.Filter(*steps, func(step string) bool {
					return strings.HasPrefix(step, failing) && step != "failing 0"
				}), []string{"failing 1"})
				proxy.set(func() { expect(c, "under 50 failed", proxy.failed < 50, true) })

				c.setImage("v2")
				c.pass(25 * time.Second)
				c.expectEvent("CanaryPassed", "Revision 4 failed 0 of")
				expect(c, "images", slices.Compact(images(c.active())), []string{"v2"})
			})
		})
	}
}

func TestSharedErrorsRollNothingBack(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		proxy := c.deployUnderLoad("replicas: 4,")
		c.setImage("v2")
		c.pass(3100 * time.Millisecond)
		proxy.set(func() { proxy.databaseDown = true })
		c.pass(30 * time.Second)
		c.expectSettledOn("v2")
	})
}

func TestCanaryThatNoRequestReaches(t *testing.T) {
	for pinnedTo, wait := range map[string]time.Duration{"v1": 30 * time.Second, "nothing": 10 * time.Second} {
		t.Run(pinnedTo, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				proxy := c.deployUnderLoad("replicas: 4, progressDeadlineSeconds: 5,")
				proxy.set(func() { proxy.pinnedTo = pinnedTo })
				c.setImage("v2")
				c.pass(wait)
				expect(c, "sizes", c.sizes(), map[string]int32{"v1": 4, "v2": 1})
				c.pass(10 * time.Second)
				c.expectEvent("CanaryInconclusive", "too little traffic to tell")
				c.expectSettledOn("v2")
			})
		})
	}
}

func TestErrorsAfterTheGateStillRollBack(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		proxy := c.deployUnderLoad("replicas: 4, minReadySeconds: 10, strategy: {rollingUpdate: {maxUnavailable: 0}},")
		proxy.set(func() { proxy.pinnedTo = "v1" })
		c.setImage(failing)
		c.pass(35 * time.Second)
		c.expectEvent("CanaryInconclusive", "too little traffic")
		proxy.set(func() { proxy.pinnedTo = "" })
		c.pass(30 * time.Second)
		c.expectSettledOn("v1")
	})
}

func TestCanaryWithoutAnswersNeverPasses(t *testing.T) {
	for _, image := range []string{refusing, hanging, "unseen"} {
		t.Run(image, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				proxy := c.deployUnderLoad("replicas: 2, progressDeadlineSeconds: 45,")
				proxy.set(func() { proxy.unreachable = image == "unseen" })
				c.setImage(image)
				c.pass(40 * time.Second)
				expect(c, "sizes", c.sizes(), map[string]int32{"v1": 2, image: 1})
				c.pass(15 * time.Second)
				c.expectEvent("RolledBack", "no answer from them was seen")
				c.expectSettledOn("v1")
			})
		})
	}
}

func TestRolloutWithoutOverlapSaysThatItIsNotJudged(t *testing.T) {
	for name, spec := range map[string]string{
		"Recreate":              "replicas: 2, strategy: {type: Recreate},",
		"one replica, no surge": "replicas: 1, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}},",
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.deployUnderLoad(spec)
				c.setImage(failing)
				c.pass(10 * time.Second)
				c.expectEvent("CanaryInconclusive", "no old pod beside it")
				c.expectSettledOn(failing)
			})
		})
	}
}

func TestGateHoldsThroughARestartAndAScaling(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deployUnderLoad("replicas: 2,")
		c.setImage("v2")
		c.pass(2 * time.Second)
		c.restart()
		c.scale(8)
		c.pass(2 * time.Second)
		expect(c, "sizes", c.sizes(), map[string]int32{"v1": 8, "v2": 1})
		c.pass(30 * time.Second)
		c.expectSettledOn("v2")
	})
}

func TestPausedRolloutLosesItsBadPodAndKeepsItsTemplate(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deployUnderLoad("replicas: 4,")
		pause := func(paused bool) {
			edit(c, c.Deployments, "web", func(d *appsv1.Deployment) { d.Spec.Paused = paused })
		}
		c.setImage(failing)
		pause(true)
		c.pass(15 * time.Second)
		expect(c, "sizes", c.sizes(), map[string]int32{"v1": 4, failing: 0})
		expect(c, "rollbacks", c.events("RolledBack"), nil)
		pause(false)
		c.expectSettledOn("v1")
	})
}

func TestSecondRolloutGetsATrialOfItsOwn(t *testing.T) {
	for name, spec := range strategies {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.deployUnderLoad(spec)
				c.setImage("v2")
				c.pass(2 * time.Second)
				c.setImage(failing)
				expect(c, "the abandoned canary", c.sizes()["v2"], 0)
				c.pass(15 * time.Second)
				c.expectEvent("RolledBack", "rolled back to revision 1")
				expect(c, "images", slices.Compact(images(c.active())), []string{"v1"})

				c.setImage(failing)
				c.pass(15 * time.Second)
				expect(c, "rollbacks after the same release again", len(c.events("RolledBack")), 2)
			})
		})
	}
}
