package api

import "testing"

func TestPodSecurityLabelsAreEnforced(t *testing.T) {
	const (
		namespace  = "/api/v1/namespaces/default"
		privileged = `{metadata: {generateName: p-}, spec: {containers: [{name: a, image: a,
  securityContext: {privileged: true}}]}}`
		restricted = `{metadata: {name: careful}, spec: {containers: [{name: a, image: a, securityContext: {
  runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]},
  seccompProfile: {type: RuntimeDefault}}}]}}`
	)
	a := startAPI(t)
	label := func(mode, level string) answer {
		return a.do("PATCH "+namespace, mergeType,
			`{"metadata": {"labels": {"pod-security.kubernetes.io/`+mode+`": "`+level+`"}}}`)
	}
	a.create(pods, scheduledPod)
	label("enforce", "strict").want(422, "pod-security.kubernetes.io/enforce")

	label("enforce", "baseline").want(200)
	a.do("POST "+pods, yamlType, privileged).want(403, `violates PodSecurity "baseline:latest"`, "privileged")

	label("enforce", "restricted").want(200).warns("cannot be replaced: p")
	a.create(pods, restricted)
	a.create(deployments, webDeployment).warns(`would violate PodSecurity "restricted:latest"`)
	a.do("PATCH "+pods+"/p", mergeType, `{"metadata": {"labels": {"a": "b"}}}`).want(200)
	a.do("PATCH "+pods+"/p", strategicType, `{"spec": {"containers": [{"name": "app", "image": "b"}]}}`).want(403)
	a.do("DELETE "+pods+"/p", "", "").want(200)

	label("enforce", "privileged").want(200)
	label("warn", "baseline").want(200)
	a.create(pods, privileged).warns(`would violate PodSecurity "baseline:latest"`)
	label("audit", "baseline").want(200).warns("no audit log")
}
