package scenario

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

var web = deploymentYAML("v1", 2, "")

func TestAWorkersPassSaysThatJobsWereNotCounted(t *testing.T) {
	for _, scenario := range []*Scenario{Rollout, Evict} {
		withCluster(t, web, func(t *testing.T, c *fakeCluster) {
			c.expect(scenario, report.Passed, "Jobs were not counted")
			if !c.pods[0].Gone || !c.pods[1].Gone {
				t.Errorf("%s left a pod alone", scenario.Name)
			}
		})
	}
}

func TestEvictFailsIfTheBudgetNeverYields(t *testing.T) {
	withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
		c.refusesEviction = true
		c.expect(Evict, report.Failed, "error eviction-blocked")
	})
}

func TestAFrozenPodIsThawed(t *testing.T) {
	for scenario, verdict := range map[*Scenario]report.Verdict{Pause: report.Passed, Hang: report.Failed} {
		withCluster(t, web, func(t *testing.T, c *fakeCluster) {
			c.expect(scenario, verdict)
			want := []string{`PUT pods/web-0/faults {"frozen":true}`, "PUT pods/web-0/faults {}"}
			if !slices.Equal(c.requests, want) {
				t.Errorf("%s asked for %q", scenario.Name, c.requests)
			}
			c.Records = false
			c.expect(scenario, report.Unsupported, "no way to freeze")
		})
	}
}

func TestAnotherPodsRestartIsNotTheFrozenPods(t *testing.T) {
	withCluster(t, web, func(t *testing.T, c *fakeCluster) {
		s := &scenarioRun{Setup: c.Setup}
		s.disrupt()
		c.record(0, ofApp(timeline.ContainerStopping, timeline.StopLiveness))
		s.pods = c.pods
		_, first := s.since(c.pods[0], timeline.ContainerStopping)
		_, second := s.since(c.pods[1], timeline.ContainerStopping)
		if !first || second {
			t.Errorf("only the first pod was stopped; found stops of the first: %t, the second: %t", first, second)
		}
	})
}

func TestAnUndoRestoresOnlyTheTemplate(t *testing.T) {
	withCluster(t, web, func(t *testing.T, c *fakeCluster) {
		c.releaseTo(deploymentYAML("v2", 3, ""))
		c.expect(Rollout, report.Passed)
		if spec := c.deployment.Spec; *spec.Replicas != 3 || spec.Template.Spec.Containers[0].Image != "v1" {
			t.Errorf("the undo left %d replicas of %s", *spec.Replicas, spec.Template.Spec.Containers[0].Image)
		}
	})
}

const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"

func TestARealClusterGetsOnlyTheTargetAndIsPutBack(t *testing.T) {
	withCluster(t, web, func(t *testing.T, c *fakeCluster) {
		c.Disposable, c.Apply = false, nil
		c.releaseTo(settings, deploymentYAML("v2", 3, ""))
		c.expect(Rollout, report.Passed, "only deployment/web was applied")
		if !strings.Contains(c.requests[0], `"replicas":3`) {
			t.Errorf("the release was %s", c.requests[0])
		}
		if spec := c.deployment.Spec; *spec.Replicas != 2 || spec.Template.Spec.Containers[0].Image != "v1" {
			t.Errorf("the drill left %d replicas of %s", *spec.Replicas, spec.Template.Spec.Containers[0].Image)
		}
	})
}

func TestARollbackThatCannotStartNamesWhatTheReleaseChanged(t *testing.T) {
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {helm.sh/hook: %[1]s}}}`
	withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
		c.releaseTo(settings, fmt.Sprintf(hook, "pre-upgrade"),
			fmt.Sprintf(hook, "pre-install"), deploymentYAML("v2", 2, ""))
		c.answers["log"] = "starting\ncannot log in with hunter2\n"
		c.applied = func(*manifest.Document) {
			time.AfterFunc(time.Second, func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.crashes = true
			})
		}
		c.expect(Rollout, report.Failed, "error rollback-broken", "its last line was: cannot log in with [secret]",
			"also applied the hook Job/pre-upgrade, ConfigMap/settings, which")
	})
}

func TestAWorkerMustStayUpAfterAReleaseAndItsUndo(t *testing.T) {
	for image, says := range map[string]string{"v2": "error never-ready", "v1": "error rollback-broken"} {
		withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
			c.releaseTo(deploymentYAML("v2", 2, ""))
			c.added = func(pod int) {
				if c.pods[pod].Object.Spec.Containers[0].Image == image {
					time.AfterFunc(time.Second, func() { c.crashLoop(pod) })
				}
			}
			c.expect(Rollout, report.Failed, says)
		})
	}
}

func TestAClaimThatTwoNodesCannotShareFailsARollout(t *testing.T) {
	const volume = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	const pinned = volume + ", nodeSelector: {kubernetes.io/hostname: a}"
	recreated := strings.Replace(deploymentYAML("v1", 1, volume), "replicas: 1", "strategy: {type: Recreate}", 1)
	for name, tt := range map[string]struct {
		deployment, claim string
		want              report.Verdict
	}{
		"a surge":         {deploymentYAML("v1", 1, volume), `"accessModes": ["ReadWriteOnce"]`, report.Failed},
		"shared storage":  {deploymentYAML("v1", 1, volume), `"accessModes": ["ReadWriteMany"]`, report.Passed},
		"a node's disk":   {deploymentYAML("v1", 1, volume), `"storageClassName": "local-path"`, report.Passed},
		"one node":        {deploymentYAML("v1", 1, pinned), `"accessModes": ["ReadWriteOnce"]`, report.Passed},
		"one pod at most": {deploymentYAML("v1", 1, pinned), `"accessModes": ["ReadWriteOncePod"]`, report.Failed},
		"Recreate":        {recreated, `"accessModes": ["ReadWriteOnce"]`, report.Passed},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, tt.deployment, func(_ *testing.T, c *fakeCluster) {
				c.answers["data"] = `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {` + tt.claim + `}}`
				c.expect(Rollout, tt.want)
			})
		})
	}
}

func TestAChildThatGotNoSignalFailsAWorker(t *testing.T) {
	withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
		missed := ofApp(timeline.ChildNotSignalled, "")
		missed.Child = &timeline.Child{Command: []string{"node", "--key=hunter2"}, Parent: []string{"npm start"}}
		c.record(0, missed)
		c.expect(Evict, report.Failed, "error signal-not-forwarded", "`npm start` as PID 1", "[node --key=[secret]]")
	})
}

func TestRedirectsProveNothingUnlessExpected(t *testing.T) {
	withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
		c.serveWith(http.StatusFound)
		c.expect(Pause, report.Inconclusive, "was a redirect (302)")
		c.Plan.Expect = load.Statuses{{From: 302, To: 302}}
		c.expect(Pause, report.Passed)
	})
}

func TestAReleaseThatBeginsToRedirectIsNoPass(t *testing.T) {
	for want, expect := range map[report.Verdict]load.Statuses{
		report.Inconclusive: nil, report.Passed: {{From: 200, To: 302}},
	} {
		withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
			source := c.serveWith(http.StatusOK)
			c.Plan.Expect = expect
			c.releaseTo(deploymentYAML("v2", 2, ""))
			c.applied = func(*manifest.Document) { source.status = http.StatusFound }
			c.expect(Rollout, want)
		})
	}
}

// addDependency gives the cluster a pod db, which the load may or may not have called.
func (c *fakeCluster) addDependency(called bool) {
	c.Dependency = workload.Of(filesOf(c.t, strings.ReplaceAll(web, "web", "db")).Documents[0].Defaulted())
	c.answers["pods"] = `{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "db",
		"namespace": "default", "ownerReferences": [{"kind": "ReplicaSet", "name": "db-", "controller": true}]}}]}`
	c.answers["faults"], c.answers["timeline"] = "{}", "{}"
	if called {
		c.answers["timeline"] = `{"records": [{"time": "2100-01-01T00:00:00Z", "kind": "answer-delayed"}]}`
	}
	c.Outage = 10 * time.Second
}

func TestASlowDependencyThatNothingCallsIsNoPass(t *testing.T) {
	withCluster(t, web, func(t *testing.T, c *fakeCluster) {
		c.addDependency(false)
		c.DependencyDelay = time.Second
		c.expect(SlowDependency, report.Unsupported, "nothing called deployment/db")
		want := []string{`PUT pods/db/faults {"answerDelayNanos":1000000000}`, "PUT pods/db/faults {}"}
		if !slices.Equal(c.requests, want) {
			t.Errorf("asked for %q", c.requests)
		}
	})
}

func TestReadinessMayEmptyTheServiceOnlyIfTheRequestNeedsTheDependency(t *testing.T) {
	losing := func(lost int) func(context.Context, *corev1.Pod) load.Tally {
		return func(context.Context, *corev1.Pod) load.Tally {
			return load.Tally{Paths: []load.PathTally{{Sent: 4, Lost: lost}}}
		}
	}
	for _, tt := range []struct {
		ask  func(context.Context, *corev1.Pod) load.Tally
		want report.Verdict
		says string
	}{
		{losing(0), report.Failed, "error no-ready-pods"},
		{losing(4), report.Passed, "could not answer the drilled request"},
		{nil, report.Inconclusive, "cannot be told"},
	} {
		withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
			c.serveWith(http.StatusOK)
			c.addDependency(true)
			c.AskPod = tt.ask
			time.AfterFunc(5*time.Second, func() { c.setReady(corev1.ConditionFalse, timeline.PodUnready) })
			time.AfterFunc(15*time.Second, func() { c.setReady(corev1.ConditionTrue, timeline.PodReady) })
			c.expect(SlowDependency, tt.want, tt.says)
		})
	}
}

func TestAServiceMustBeCleanAgainAfterAFault(t *testing.T) {
	for want, failsFor := range map[report.Verdict]time.Duration{
		report.Passed: 12 * time.Second, report.Failed: time.Hour,
	} {
		for _, scenario := range []*Scenario{SlowDependency, Pause} {
			withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
				from := time.Now().Add(3 * time.Second)
				c.serveWith(http.StatusOK).loses = func(sent time.Time) bool {
					since := sent.Sub(from)
					return since > 0 && since < failsFor && since%time.Second < load.SliceWidth
				}
				c.addDependency(true)
				c.expect(scenario, want)
			})
		}
	}
}

func TestReplicasCannotShareAClaimThatAReleaseAdds(t *testing.T) {
	const volume = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	for replicas, want := range map[int]report.Verdict{1: report.Passed, 2: report.Failed} {
		withCluster(t, deploymentYAML("v1", replicas, ""), func(_ *testing.T, c *fakeCluster) {
			c.answers["data"] = `{"apiVersion": "v1", "kind": "PersistentVolumeClaim",
				"spec": {"accessModes": ["ReadWriteOnce"]}}`
			c.releaseTo(deploymentYAML("v2", replicas, volume))
			c.expect(Rollout, want)
		})
	}
}

func TestWhatAReleaseDoesToTheService(t *testing.T) {
	const service = `{apiVersion: v1, kind: Service, metadata: {name: web},
  spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}`
	for _, tt := range []struct{ from, to, want string }{
		{"app: web", "app: wbe", "from {app=web} to {app=wbe}, which does not match the new pods"},
		{"8080", "9090", "from 8080 to 9090"},
		{"port: 80,", "port: 81,", "removed port 80"},
		{"name: web", "name: web, labels: {a: b}", ""},
	} {
		withCluster(t, web, func(t *testing.T, c *fakeCluster) {
			c.Service, c.Files = "web", filesOf(t, web, service)
			c.releaseTo(web, strings.Replace(service, tt.from, tt.to, 1))
			got := (&scenarioRun{Setup: c.Setup}).serviceChange()
			if (got == nil) != (tt.want == "") {
				t.Fatalf("%s: got %+v", tt.to, got)
			}
			if got != nil && !strings.Contains(got.What, tt.want) {
				t.Errorf("%s: got %q", tt.to, got.What)
			}
		})
	}
}

func TestMaxLatency(t *testing.T) {
	for limit, want := range map[time.Duration]report.Verdict{
		time.Microsecond: report.Inconclusive, time.Second: report.Failed, 3 * time.Second: report.Passed,
	} {
		withCluster(t, web, func(_ *testing.T, c *fakeCluster) {
			slow := timeline.Interval{From: time.Now().Add(5 * time.Second), To: time.Now().Add(6 * time.Second)}
			c.serveWith(http.StatusOK).latency = func(sent time.Time) time.Duration {
				if slow.Contains(sent) {
					return 2 * time.Second
				}
				return time.Millisecond
			}
			c.addDependency(true)
			c.MaxLatency = limit
			c.expect(SlowDependency, want)
		})
	}
}

func TestOnlyANewKindOfLogLineIsASignOfStopping(t *testing.T) {
	for name, tt := range map[string]struct {
		before []string
		last   string
		isNew  bool
	}{
		"a UUID":        {[]string{"job 3f2a9c1e-beef-4c1d done"}, "job 77aa01bc-12f0-face done", false},
		"a random word": {[]string{"job kQzx done", "job WmrT done"}, "job ppLo done", false},
		"a shutdown":    {[]string{"worker started", "job 1 done"}, "worker stopping", true},
		"a long line":   {[]string{strings.Repeat("x", 100<<10)}, "shutting down", true},
	} {
		var log strings.Builder
		for _, line := range tt.before {
			log.WriteString("2026-01-01T00:00:00Z " + line + "\n")
		}
		log.WriteString("2027-01-01T00:00:00Z " + tt.last + "\n")
		var latest time.Time
		eachNewKindOfLine(strings.NewReader(log.String()), func(at time.Time) { latest = at })
		if isNew := latest.Year() == 2027; isNew != tt.isNew {
			t.Errorf("%s: counted as new: %t", name, isNew)
		}
	}
}
