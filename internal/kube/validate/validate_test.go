package validate_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/defaults"
	"github.com/evenkeel-project/evenkeel/internal/kube/validate"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testmanifest"
)

// test/differential compares creation with real Kubernetes at large. These pin the messages, and updates.

func deploymentWith(fields string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, " +
		"template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}, " + fields + "}}"
}

func TestValidationMessages(t *testing.T) {
	const app = "spec.containers[0]."
	for _, tt := range []struct{ rule, manifest, want string }{
		{"VALID-1", testmanifest.PodWith("ports: [{containerPort: 70000, protocol: tcp}]"),
			"[" + app + "ports[0].containerPort: Invalid value: 70000: must be between 1 and 65535, inclusive, " +
				app + `ports[0].protocol: Unsupported value: "tcp": supported values: "SCTP", "TCP", "UDP"]`},
		{
			"VALID-2", testmanifest.PodWith("livenessProbe: {}"),
			app + "livenessProbe: Required value: must specify a handler type",
		},
		{
			"VALID-2", testmanifest.PodWith("readinessProbe: {exec: {command: [x]}, grpc: {port: 1}}"),
			app + "readinessProbe.grpc: Forbidden: may not specify more than 1 handler type",
		},
		{
			"VALID-2", testmanifest.PodWith("startupProbe: {grpc: {port: 1}, successThreshold: 2}"),
			app + "startupProbe.successThreshold: Invalid value: 2: must be 1",
		},
		{
			"VALID-3", testmanifest.PodWith("readinessProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 5}"),
			app + "readinessProbe.terminationGracePeriodSeconds: Invalid value: 5: must not be set for readinessProbes",
		},
		{"VALID-3", testmanifest.PodWith("livenessProbe: {tcpSocket: {port: undeclared}, timeoutSeconds: 60}"), ""},
		{
			"VALID-4", testmanifest.PodWith(`livenessProbe: {httpGet: {port: "8080"}}`),
			app + `livenessProbe.httpGet.port: Invalid value: "8080": must contain at least one letter (a-z)`,
		},
		{"VALID-5", testmanifest.PodWith("lifecycle: {preStop: {sleep: {seconds: 30}}}"), ""},
		{
			"VALID-5", testmanifest.PodWith("lifecycle: {preStop: {sleep: {seconds: 31}}}"),
			app + "lifecycle.preStop.sleep: Invalid value: 31: " +
				"must be non-negative and less than terminationGracePeriodSeconds (30)",
		},
		{
			"VALID-8", deploymentWith("strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}"),
			"spec.strategy.rollingUpdate.maxUnavailable: Invalid value: 0: may not be 0 when `maxSurge` is 0",
		},
		{"VALID-8", deploymentWith("strategy: {rollingUpdate: {maxSurge: 200%}}"), ""},
		{
			"VALID-8", deploymentWith("minReadySeconds: 600"),
			"spec.progressDeadlineSeconds: Invalid value: 600: must be greater than minReadySeconds",
		},
		{"VALID-9",
			"{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {containers: [{name: a, " +
				"image: a}]}}}}",
			`spec.template.spec.restartPolicy: Required value: valid values: "OnFailure", "Never"`},
	} {
		got := ""
		if err := validate.Object(testmanifest.ReadOne(t, tt.manifest).Defaulted(), nil).ToAggregate(); err != nil {
			got = err.Error()
		}
		if got != tt.want {
			t.Errorf("%s: got  %s\nwant %s", tt.rule, got, tt.want)
		}
	}
}

func TestUpdates(t *testing.T) {
	const (
		service = "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: 10.96.0.9, ports: [{port: 80}]}}"
		frozen  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, immutable: true, data: {a: one}}"
		set     = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s}, spec: {serviceName: one, replicas: " +
			"2, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: " +
			"a, image: a}]}}}}"
		job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {parallelism: 2, template: {spec: " +
			"{restartPolicy: Never, containers: [{name: a, image: one}]}}}}"
		claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {accessModes: " +
			"[ReadWriteOnce], resources: {requests: {storage: 1Gi}}}, status: {phase: Bound}}"
		binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: " +
			"{kind: Role, name: one}}"
	)
	probed := testmanifest.PodWith("livenessProbe: {grpc: {port: 1}}") + "  activeDeadlineSeconds: 50\n"
	for name, tt := range map[string]struct{ manifest, from, to, refused string }{
		"VALID-7 image":           {probed, "app:1", "app:2", ""},
		"VALID-7 probe":           {probed, "port: 1", "port: 2", "spec"},
		"VALID-7 sooner deadline": {probed, "50", "40", ""},
		"VALID-7 later deadline":  {probed, "50", "60", "spec.activeDeadlineSeconds"},
		"VALID-9 selector":        {deploymentWith(""), "app: web", "app: api", "spec.selector"},
		"service port":            {service, "80", "81", ""},
		"cluster IP":              {service, "0.9", "0.8", "spec.clusterIPs[0]"},
		"immutable data":          {frozen, "one", "two", "data"},
		"stateful replicas":       {set, "2", "3", ""},
		"stateful service":        {set, "one", "two", "spec"},
		"job parallelism":         {job, "2", "3", ""},
		"job template":            {job, "one", "two", "spec.template"},
		"bound claim grows":       {claim, "1Gi", "2Gi", ""},
		"claim's access":          {claim, "WriteOnce", "WriteMany", "spec"},
		"role of a binding":       {binding, "one", "two", "roleRef"},
	} {
		old := testmanifest.ReadOne(t, tt.manifest).Defaulted()
		changed := testmanifest.ReadOne(t, strings.ReplaceAll(tt.manifest, tt.from, tt.to)).Defaulted()
		old.SetResourceVersion("1")
		changed.SetResourceVersion("1")
		var fields []string
		for _, fault := range validate.Object(changed, old) {
			fields = append(fields, fault.Field)
		}
		if got := strings.Join(fields, " "); got != tt.refused {
			t.Errorf("%s: refused %q, want %q", name, got, tt.refused)
		}
	}
}

func TestStatusCountsMustAgree(t *testing.T) {
	old := testmanifest.ReadOne(t, deploymentWith("")).Defaulted()
	old.SetResourceVersion("1")
	changed := testmanifest.ReadOne(t, deploymentWith("}, status: {replicas: 1, readyReplicas: 2")).Defaulted()
	changed.SetResourceVersion("1")
	if errs := validate.Status(changed, old); len(errs) != 1 || errs[0].Field != "status.readyReplicas" {
		t.Errorf("got %v", errs)
	}
}

func TestRequestsCopyLimitsOnPodsOnly(t *testing.T) { // VALID-6
	pod := testmanifest.ReadOne(t, testmanifest.PodWith("resources: {limits: {cpu: 1}}")).Defaulted()
	template := testmanifest.ReadOne(t,
		strings.Replace(deploymentWith(""), "image: app", "image: app, resources: {limits: {cpu: 1}}", 1)).Defaulted()
	for obj, want := range map[kube.Object]int{pod: 1, template: 0} {
		if spec, _ := kube.PodSpec(obj); len(spec.Containers[0].Resources.Requests) != want {
			t.Errorf("%T: got requests %v", obj, spec.Containers[0].Resources.Requests)
		}
		again := obj.DeepCopyObject().(kube.Object)
		if defaults.Apply(again); !equality.Semantic.DeepEqual(again, obj) {
			t.Errorf("%T changed on a second defaulting", obj)
		}
	}
}

func TestPullPolicyFollowsTheTag(t *testing.T) { // IMAGE-1
	digest := "@sha256:" + strings.Repeat("0", 64)
	for image, want := range map[string]corev1.PullPolicy{
		"app":                 corev1.PullAlways,
		"app:latest":          corev1.PullAlways,
		"localhost:5000/app":  corev1.PullAlways,
		"app:latest" + digest: corev1.PullAlways,
		"app:1":               corev1.PullIfNotPresent,
		"app:latest-alpine":   corev1.PullIfNotPresent,
		"app" + digest:        corev1.PullIfNotPresent,
		"Not An Image":        corev1.PullIfNotPresent,
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}}
		defaults.Apply(pod)
		if got := pod.Spec.Containers[0].ImagePullPolicy; got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestAnAutoscalerSurvivesATripThroughV1(t *testing.T) {
	stored := testmanifest.ReadOne(t,
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 3, behavior: {}, metrics: [
		{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}},
		{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]}}`).
		Defaulted().(*autoscalingv2.HorizontalPodAutoscaler)
	old := kube.HPAToV1(stored)
	if target := old.Spec.TargetCPUUtilizationPercentage; target == nil || *target != 60 {
		t.Errorf("got CPU target %v", target)
	}
	if back := kube.HPAFromV1(old); !equality.Semantic.DeepEqual(stored, back) {
		t.Error(cmp.Diff(stored, back))
	}
}
