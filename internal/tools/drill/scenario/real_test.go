package scenario

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// withRealCluster has the pods on two nodes in turn.
func withRealCluster(t *testing.T, deployment string, test func(*testing.T, *fakeCluster)) {
	withCluster(t, deployment, func(t *testing.T, c *fakeCluster) {
		c.Disposable, c.Apply = false, nil
		test(t, c)
	})
}

func TestARealClusterIsEvictedNodeByNode(t *testing.T) {
	for allAtOnce, want := range map[bool][]string{
		false: {"web-0", "web-2", "web-1", "web-3"},
		true:  {"web-0", "web-1", "web-2", "web-3"},
	} {
		withRealCluster(t, deploymentYAML("v1", 4, ""), func(t *testing.T, c *fakeCluster) {
			c.EvictAllAtOnce = allAtOnce
			c.expect(Evict, report.Passed)
			var evicted []string
			for _, request := range c.requests {
				evicted = append(evicted, strings.Split(request, "/")[1])
			}
			if !slices.Equal(evicted, want) {
				t.Errorf("with all at once %v, the order was %v", allAtOnce, evicted)
			}
		})
	}
}

func TestAnAutoscalersChangeIsNoPass(t *testing.T) {
	withRealCluster(t, web, func(t *testing.T, c *fakeCluster) {
		c.added = func(int) {
			c.deployment.Spec.Replicas = new(int32(1))
			c.deployment.ManagedFields = []metav1.ManagedFieldsEntry{{
				Manager: "kube-controller-manager", Subresource: "scale",
				FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:replicas":{}}}`),
			}}
		}
		c.expect(Evict, report.Inconclusive, "an autoscaler changed spec.replicas of deployment/web")
	})
}

func TestANodeThatIsSlowToComeIsNoFailure(t *testing.T) {
	for events, want := range map[string]report.Verdict{
		`{"items": [{"reason": "TriggeredScaleUp"}]}`: report.Inconclusive,
		`{"items": [{"reason": "FailedScheduling"}]}`: report.Failed,
	} {
		withRealCluster(t, web, func(t *testing.T, c *fakeCluster) {
			c.answers["events"] = events
			c.added = func(pod int) {
				c.pods[pod].Object.Spec.NodeName, c.deployment.Status.AvailableReplicas = "", 1
			}
			c.expect(Evict, want)
		})
	}
}

func TestAQuotaThatStopsAPodIsNamedAndIsNoFailureIfTheLoadPodFillsIt(t *testing.T) {
	for quota, want := range map[string]report.Verdict{"resourcequota/q": report.Inconclusive, "": report.Failed} {
		withRealCluster(t, web, func(t *testing.T, c *fakeCluster) {
			c.CrowdedQuota = quota
			c.added = func(int) {
				c.deployment.Status.AvailableReplicas = 1
				c.deployment.Status.Conditions = []appsv1.DeploymentCondition{
					{Type: appsv1.DeploymentReplicaFailure, Status: "True", Message: "exceeded quota: q"},
				}
			}
			c.expect(Evict, want, quota, "exceeded quota: q")
		})
	}
}

func TestDuringADeployThatDeletesTheTarget(t *testing.T) {
	next := deploymentYAML("v2", 2, "")
	for name, c := range map[string]struct {
		next string
		want report.Verdict
		text string
	}{
		"for good":              {"", report.Failed, "it was deleted"},
		"and creates it again":  {next, report.Failed, "update the workload in place"},
		"with another selector": {strings.ReplaceAll(next, "app: web", "app: www"), report.Inconclusive, "selector"},
	} {
		t.Run(name, func(t *testing.T) {
			withRealCluster(t, web, func(t *testing.T, cluster *fakeCluster) {
				for _, kind := range []string{"deployments", "statefulsets", "daemonsets"} {
					cluster.answers[kind] = `{"apiVersion": "apps/v1", "kind": "DeploymentList"}`
				}
				var deletedAt time.Time
				const away = 5 * time.Second
				source := cluster.serveWith(200)
				source.failure = load.NoConnection
				source.loses = func(sent time.Time) bool {
					return !deletedAt.IsZero() && sent.After(deletedAt) && sent.Before(deletedAt.Add(away))
				}
				cluster.Command = Command{Name: "kubectl", Run: func() error {
					cluster.mu.Lock()
					cluster.deleted, deletedAt = true, time.Now()
					cluster.stopPod(0)
					cluster.stopPod(1)
					cluster.mu.Unlock()
					time.Sleep(away)
					if c.next != "" {
						cluster.mu.Lock()
						defer cluster.mu.Unlock()
						cluster.deleted = false
						cluster.setDeployment(filesOf(t, c.next).Documents[0].Defaulted().(*appsv1.Deployment))
					}
					return nil
				}}
				cluster.expect(During, c.want, c.text)
			})
		})
	}
}

func TestDowntimeIsForetold(t *testing.T) {
	recreate := strings.Replace(web, "replicas: 2", "replicas: 2, strategy: {type: Recreate}", 1)
	const none, budget = "{}", `{"items": [{"metadata": {"namespace": "default"},
		"spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}}]}`
	for _, c := range []struct {
		scenario            *Scenario
		deployment, budgets string
		allAtOnce           bool
		want                string
	}{
		{Rollout, web, none, false, ""},
		{BadRelease, recreate, none, false, "Recreate"},
		{Evict, web, none, false, ""},
		{Evict, web, none, true, "evicted at once, and no PodDisruptionBudget"},
		{Evict, web, budget, true, ""},
		{Evict, deploymentYAML("v1", 1, ""), none, false, "on one node"},
	} {
		withRealCluster(t, c.deployment, func(t *testing.T, cluster *fakeCluster) {
			cluster.answers["poddisruptionbudgets"], cluster.EvictAllAtOnce = c.budgets, c.allAtOnce
			got := c.scenario.Downtime(t.Context(), cluster.Setup, cluster.Pods())
			if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("%s: got %q, want %q", c.scenario.Name, got, c.want)
			}
		})
	}
}

func TestDuring(t *testing.T) {
	for name, c := range map[string]struct {
		deploysAfter time.Duration
		crashes      bool
		failure      error
		want         report.Verdict
		text         string
	}{
		"a deploy":                  {want: report.Passed},
		"a deploy that begins late": {deploysAfter: 10 * time.Second, want: report.Passed},
		"no deploy":                 {deploysAfter: time.Hour, want: report.Inconclusive, text: "stopped no pod"},
		"a good deploy that exits badly": {
			failure: errors.New("exit status 1"), want: report.Inconclusive, text: "status 1",
		},
		"a bad deploy that exits badly": {crashes: true, failure: errors.New("exit status 1"), want: report.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			withRealCluster(t, web, func(t *testing.T, cluster *fakeCluster) {
				for _, kind := range []string{"deployments", "statefulsets", "daemonsets"} {
					cluster.answers[kind] = `{"apiVersion": "apps/v1", "kind": "DeploymentList"}`
				}
				next := filesOf(t, deploymentYAML("v2", 2, "")).Documents[0].Defaulted().(*appsv1.Deployment)
				next.Generation, cluster.crashes = 2, c.crashes
				cluster.Command = Command{Name: "helm", Run: func() error {
					deploy := time.AfterFunc(c.deploysAfter, func() {
						cluster.mu.Lock()
						defer cluster.mu.Unlock()
						cluster.setDeployment(next)
					})
					t.Cleanup(func() { deploy.Stop() })
					time.Sleep(time.Second)
					return c.failure
				}}
				cluster.expect(During, c.want, c.text)
				if len(cluster.requests) > 0 {
					t.Errorf("drill itself made changes: %v", cluster.requests)
				}
			})
		})
	}
}

func TestALogIsReadByThisMachinesClock(t *testing.T) {
	withRealCluster(t, web, func(t *testing.T, c *fakeCluster) {
		c.Records = false
		theirNow := time.Now().Add(-time.Hour)
		c.answers["log"] = theirNow.Format(time.RFC3339Nano) + " shutting down\n"
		pod := c.Pods()[0].DeepCopy()
		pod.DeletionTimestamp = new(metav1.NewTime(theirNow.Add(30 * time.Second)))
		pod.DeletionGracePeriodSeconds = new(int64(30))
		seen := &watchedPod{}
		(&portWatcher{Setup: c.Setup}).readLog(t.Context(), pod, seen)
		if !slices.EqualFunc(seen.newLogLinesAt, []time.Time{time.Now()}, time.Time.Equal) {
			t.Errorf("the line was dated %v at %v", seen.newLogLinesAt, time.Now())
		}
	})
}
