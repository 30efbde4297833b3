package traffic

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const guardedDatabase = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: db}
spec:
  podSelector: {matchLabels: {app: db}}
  ingress: [{from: [{podSelector: {matchLabels: {app: app}}}], ports: [{port: main}]}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {selector: {app: db}, ports: [{port: 80, targetPort: main}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db, labels: {app: db}}
spec:
  containers:
  - name: db
    image: demo
    command: [evenkeel, demo-server, --on-term=exit]
    ports: [{name: main, containerPort: 8080}]
    readinessProbe: {tcpSocket: {port: main}, periodSeconds: 1}
`

func TestNetworkPolicyHoldsWithoutRootAndThroughARestart(t *testing.T) {
	testenv.Need(t, "bash")
	c := testenv.StartUnder(t, testenv.Nobody(t, false), "--runtime", "process")
	c.Apply(t, guardedDatabase)
	c.Kubectl(t, "wait", "--for=condition=Ready", "pod/db", "--timeout=2m")
	podIP := c.Kubectl(t, "get", "pod/db", "-o", "jsonpath={.status.podIP}")

	// A pod's very first act is to connect, and it exits with the number of addresses that it has reached.
	reaches := func(name, app, patience string) string {
		script := `n=0; for to in db/80 ` + podIP + `/8080; do
			timeout ` + patience + ` bash -c "</dev/tcp/$to" && n=$((n+1)); done; exit $n`
		c.Kubectl(t, "run", name, "--image=demo", "--restart=Never", "--labels=app="+app,
			"--command", "--", "bash", "-c", strings.ReplaceAll(script, "$", "$$"))
		const exitCode = "jsonpath={.status.containerStatuses[0].state.terminated.exitCode}"
		c.Kubectl(t, "wait", "pod/"+name, "--for", exitCode, "--timeout=2m")
		return c.Kubectl(t, "get", "pod/"+name, "-o", exitCode)
	}
	check := func(when string) {
		if got := reaches("app-"+when, "app", "60"); got != "2" {
			t.Errorf("%s the restart, the application reached %s of 2 addresses", when, got)
		}
		if got := reaches("other-"+when, "other", "0.5"); got != "0" {
			t.Errorf("%s the restart, another pod reached %s addresses", when, got)
		}
	}
	check("before")
	if said := c.Evenkeel(t, "restart"); strings.Contains(said, "NetworkPolicy") {
		t.Errorf("the policies were in force already, and restart said %q", said)
	}
	check("after")
}
