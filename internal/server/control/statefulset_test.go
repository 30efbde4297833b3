package control_test

import (
	"os"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	claimSpec     = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	claimTemplate = "volumeClaimTemplates: [{metadata: {name: data}, spec: {" + claimSpec + "}}],"
	mountsData    = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],"
)

func (c *cluster) editStore(change func(*appsv1.StatefulSetSpec)) {
	edit(c, c.StatefulSets, "store", func(set *appsv1.StatefulSet) { change(&set.Spec) })
}

func (c *cluster) setStoreImage(image string) {
	c.editStore(func(spec *appsv1.StatefulSetSpec) { spec.Template.Spec.Containers[0].Image = image })
}

// watchPods records each pod's creation (+), deletion (-) and disappearance (x) from now on.
func (c *cluster) watchPods() *[]string {
	var story []string
	c.t.Cleanup(c.Pods.OnChange(func(old, now *corev1.Pod) {
		switch {
		case old == nil:
			story = append(story, "+"+now.Name)
		case now == nil:
			story = append(story, "x"+old.Name)
		case old.DeletionTimestamp == nil && now.DeletionTimestamp != nil:
			story = append(story, "-"+now.Name)
		}
	}))
	story = nil
	return &story
}

func TestStatefulSetKeepsOrder(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("StatefulSet", "store", "replicas: 3, serviceName: peers, minReadySeconds: 4,", "")
		c.pass(startTime + 3*time.Second)
		expect(c, "STS-1: waits for availability", names(c.active()), []string{"store-0"})
		c.pass(time.Minute)
		pod := get(c, c.Pods, "store-2")
		expect(c, "STS-1: identity", []string{pod.Spec.Hostname, pod.Spec.Subdomain, pod.Labels[appsv1.PodIndexLabel]},
			[]string{"store-2", "peers", "2"})

		story := c.watchPods()
		c.editStore(func(spec *appsv1.StatefulSetSpec) { *spec.Replicas = 1 })
		c.pass(time.Minute)
		expect(c, "STS-1: removal", *story, []string{"-store-2", "xstore-2", "-store-1", "xstore-1"})
	})
}

func TestParallelStatefulSetDoesNotWait(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("StatefulSet", "store",
			"replicas: 2, podManagementPolicy: Parallel, ordinals: {start: 5},", "")
		expect(c, "STS-1", names(c.active()), []string{"store-5", "store-6"})
		c.editStore(func(spec *appsv1.StatefulSetSpec) { *spec.Replicas = 0 })
		expect(c, "STS-1", names(c.active()), nil)
	})
}

func TestStatefulSetRollsDownToItsPartition(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("StatefulSet", "store",
			"replicas: 3, revisionHistoryLimit: 0, updateStrategy: {rollingUpdate: {partition: 1}},", "")
		c.pass(time.Minute)
		story := c.watchPods()
		c.setStoreImage("v2")
		c.pass(time.Minute)
		expect(c, "STS-2", *story, []string{"-store-2", "xstore-2", "+store-2", "-store-1", "xstore-1", "+store-1"})
		c.deletePod("store-0")
		c.pass(time.Minute)
		expect(c, "STS-2: below the partition", images(c.active()), []string{"v1", "v2", "v2"})

		c.editStore(func(spec *appsv1.StatefulSetSpec) { *spec.UpdateStrategy.RollingUpdate.Partition = 0 })
		c.pass(time.Minute)
		status := get(c, c.StatefulSets, "store").Status
		expect(c, "revisions", names(c.ControllerRevisions.List(ns)), []string{status.CurrentRevision})
		expect(c, "STS-2: label", c.active()[0].Labels["controller-revision-hash"], status.UpdateRevision)
	})
}

func TestBrokenPodBlocksStatefulSetUntilDeleted(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createWorkload("StatefulSet", "store", "replicas: 2,", "")
		for _, image := range []string{"v1", broken, "v1"} {
			c.setStoreImage(image)
			c.pass(time.Minute)
		}
		expect(c, "STS-2: blocked", images(c.active()), []string{"v1", broken})
		c.deletePod("store-1")
		c.pass(time.Minute)
		expect(c, "STS-2: mended", images(c.active()), []string{"v1", "v1"})
		expect(c, "the first revision is reused",
			get(c, c.ControllerRevisions, get(c, c.StatefulSets, "store").Status.UpdateRevision).Revision, 3)
	})
}

func TestClaimRetention(t *testing.T) {
	for policy, want := range map[string]struct{ scaled, deleted int }{
		"": {2, 2}, "whenScaled: Delete": {1, 1}, "whenDeleted: Delete": {2, 0},
	} {
		t.Run(policy, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.createWorkload("StatefulSet",
					"store", "replicas: 2, persistentVolumeClaimRetentionPolicy: {"+policy+"}, "+claimTemplate, "")
				c.pass(time.Minute)
				volumes := names(c.PersistentVolumes.List(""))
				c.deletePod("store-1")
				c.pass(time.Minute)
				expect(c, "claims", names(c.PersistentVolumeClaims.List(ns)), []string{"data-store-0", "data-store-1"})
				expect(c, "volumes outlive a pod", names(c.PersistentVolumes.List("")), volumes)

				c.editStore(func(spec *appsv1.StatefulSetSpec) { *spec.Replicas = 1 })
				c.pass(time.Minute)
				expect(c, "after scaling down", len(c.PersistentVolumes.List("")), want.scaled)
				remove(c, c.StatefulSets, "store", metav1.DeletePropagationBackground)
				c.pass(time.Minute)
				expect(c, "after deletion", len(c.PersistentVolumes.List("")), want.deleted)
			})
		})
	}
}

func (c *cluster) createClaim(spec string) {
	c.create("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {%s %s}}", spec, claimSpec)
}

func TestLocalVolumeLivesAsLongAsItsClaim(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createClaim("")
		expect(c, "before a consumer", get(c, c.PersistentVolumeClaims, "data").Status.Phase, corev1.ClaimPending)
		c.createPod("pod", "web", mountsData)
		expect(c, "placement", c.placement("pod"), "node-1")
		expect(c, "warnings", c.events("FailedScheduling"), nil)
		volume := get(c, c.PersistentVolumes, get(c, c.PersistentVolumeClaims, "data").Spec.VolumeName)
		expect(c, "phase", volume.Status.Phase, corev1.VolumeBound)
		directory := volume.Spec.Local.Path
		c.must(os.MkdirAll(directory+"/read-only/inner", 0o755))
		c.must(os.Chmod(directory+"/read-only", 0o500))

		remove(c, c.PersistentVolumeClaims, "data", metav1.DeletePropagationBackground)
		c.deletePod("pod")
		_, err := os.Stat(directory)
		c.must(err)
		c.pass(stopTime)
		_, err = os.Stat(directory)
		expect(c, "the directory is gone", os.IsNotExist(err), true)
		expect(c, "objects left", len(c.PersistentVolumeClaims.List(ns))+len(c.PersistentVolumes.List("")), 0)
	})
}

func TestUsersVolumeIsBoundAndNeverErased(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		directory := c.t.TempDir()
		c.createClaim("storageClassName: manual,")
		c.createPod("pod", "web", mountsData)
		expect(c, "unbound", c.placement("pod"),
			"0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.")
		c.create(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: mine, annotations: {pv.kubernetes.io/provisioned-by: evenkeel/local}}
spec:
  storageClassName: manual
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  local: {path: %q}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-2]}]}]}}`, directory)
		expect(c, "bound", c.placement("pod"), "node-2")

		remove(c, c.PersistentVolumeClaims, "data", metav1.DeletePropagationBackground)
		c.deletePod("pod")
		c.pass(stopTime)
		expect(c, "phase", get(c, c.PersistentVolumes, "mine").Status.Phase, corev1.VolumeFailed)
		_, err := os.Stat(directory)
		c.must(err)
	})
}

func TestEphemeralVolumeGoesWithItsPod(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createPod("pod",
			"web", "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {"+claimSpec+"}}}}],")
		expect(c, "placement", c.placement("pod"), "node-1")
		expect(c, "claims", names(c.PersistentVolumeClaims.List(ns)), []string{"pod-scratch"})
		c.deletePod("pod")
		c.pass(stopTime)
		expect(c, "volumes", names(c.PersistentVolumes.List("")), nil)
	})
}

func TestLocalPathClassMakesVolumes(t *testing.T) {
	for name, provisioner := range map[string]string{"built in": "", "as k3s defines it": "rancher.io/local-path"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				if provisioner != "" {
					edit(c, c.StorageClasses, "local-path", func(class *storagev1.StorageClass) {
						class.Provisioner = provisioner
					})
				}
				c.createClaim("storageClassName: local-path,")
				c.createPod("pod", "web", mountsData)
				expect(c, "placement", c.placement("pod"), "node-1")
				volume := get(c, c.PersistentVolumes, get(c, c.PersistentVolumeClaims, "data").Spec.VolumeName)
				_, err := os.Stat(volume.Spec.Local.Path)
				c.must(err)
			})
		})
	}
}
