package pods_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// run runs a script to its end, and waits for exactly that output.
func (s site) run(name, settings, container, script, output string) {
	s.Helper()
	s.create(name, `{restartPolicy: Never, `+settings+`, containers: [{name: app, `+container+`}]}`,
		script+"; echo end")
	s.awaitLog(name, "^"+regexp.QuoteMeta(output)+"end\n$")
}

// needOtherUsers skips a test that changes user where the cluster has only the caller's own id to give.
func needOtherUsers(t *testing.T) {
	if os.Getuid() != 0 {
		testenv.Need(t, "newuidmap")
	}
}

const sources = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: "info\n"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "hunter2\n"}}`

func TestProjectedFiles(t *testing.T) {
	onBothRuntimes(t, func(s site) {
		s.cluster.ApplyIn(s, s.namespace, sources)
		s.create("p",
			`{volumes: [{name: c, configMap: {name: settings}}, {name: s, secret: {secretName: login, defaultMode: 256}}, {name: e}],
			containers: [{name: app, volumeMounts: [{name: c, mountPath: /etc/config}, {name: e, mountPath: /etc/config/nested},
				{name: c, mountPath: /etc/level, subPath: level}, {name: s, mountPath: /login}]}]}`, `
			cat /login/password /etc/config/level /etc/level
			busybox stat -L -c %a /login/password; busybox stat -f -c %T /login
			touch /etc/config/x 2>/dev/null || echo read-only
			touch /etc/config/nested/x && ls /var/run/secrets/kubernetes.io/serviceaccount
			until grep -q debug /etc/config/level; do sleep 0.05; done
			echo updated; cat /etc/level; ls /etc/config/nested; `+idle)
		s.awaitLog("p", "^hunter2\ninfo\ninfo\n400\ntmpfs\nread-only\nca.crt\nnamespace\ntoken\n$")
		s.cluster.ApplyIn(s, s.namespace, strings.Replace(sources, "info", "debug", 1))
		s.awaitLog("p", "updated\ninfo\nx\n$") // a subPath keeps the file it began with
	})
}

func TestMemoryVolumesHaveALimit(t *testing.T) {
	onBothRuntimes(t, func(s site) {
		s.run("p", `volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]`,
			`volumeMounts: [{name: v, mountPath: /v}]`,
			`busybox dd if=/dev/zero of=/v/x bs=1M count=2 2>/dev/null || wc -c </v/x`, "1048576\n")
	})
}

func TestASubPathStaysInItsVolume(t *testing.T) {
	onBothRuntimes(t, func(s site) {
		outside := s.TempDir()
		s.must(nil, os.WriteFile(filepath.Join(outside, "private"), nil, 0o644))
		s.create("p",
			`{restartPolicy: Never, volumes: [{name: v}], initContainers: [{name: init, volumeMounts: [{name: v, mountPath: /v}]}],
			containers: [{name: app, volumeMounts: [{name: v, mountPath: /v, subPath: link}]}]}`,
			"ln -s "+outside+" /v/link", `[ -e /v/private ] && echo escaped >/dev/termination-log; true`)
		// Refusing the mount and resolving the link inside the volume are both safe.
		s.awaitStatus("p", `Completed:0: (Completed:0:$|StartError|CreateContainer)`)
	})
}

func TestHostPathsAndClaimsOutliveTheirPods(t *testing.T) {
	onBothRuntimes(t, func(s site) {
		s.cluster.ApplyIn(s, s.namespace,
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
		host := filepath.Join(s.TempDir(), "made")
		volumes := `volumes: [{name: c, persistentVolumeClaim: {claimName: data}}, {name: h, hostPath: {path: ` + host + `, type: DirectoryOrCreate}}]`
		s.run("writer", volumes, `volumeMounts: [{name: c, mountPath: /c, subPath: a/b}, {name: h, mountPath: /h}]`,
			`echo one >/c/f; echo two >/h/f`, "")
		s.delete("writer")
		s.run("reader", volumes, `volumeMounts: [{name: c, mountPath: /c, readOnly: true}, {name: h, mountPath: /h}]`,
			`cat /c/a/b/f /h/f; touch /c/x 2>/dev/null || echo read-only`, "one\ntwo\nread-only\n")
	})
}

func TestSecurityContext(t *testing.T) {
	needOtherUsers(t)
	onBothRuntimes(t, func(s site) {
		s.cluster.ApplyIn(s, s.namespace, sources)
		s.run("p",
			`securityContext: {runAsUser: 1234, runAsGroup: 2345, fsGroup: 3456, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
			volumes: [{name: v}, {name: s, secret: {secretName: login, defaultMode: 256}}]`,
			`securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}},
			volumeMounts: [{name: v, mountPath: /v}, {name: s, mountPath: /s}]`,
			`busybox id -u; busybox id -G; touch /v/x; busybox stat -c %g /v/x; cat /s/password
			grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; touch /x 2>&1 | grep -c Read-only`,
			"1234\n2345 3456\n3456\nhunter2\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n1\n")
	})
}

func TestWhatAContainerKnowsOfItself(t *testing.T) { // ENV-1, ENV-2
	onBothRuntimes(t, func(s site) {
		s.run("p", `hostname: db-0, hostAliases: [{ip: 192.0.2.1, hostnames: [old]}]`,
			`workingDir: /work/here, env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: API, value: "$(KUBERNETES_SERVICE_HOST)"}]`,
			`busybox hostname; pwd; echo $API; grep -c -e "^$IP.db-0" -e "^192.0.2.1.old" /etc/hosts; grep nameserver /etc/resolv.conf`,
			"db-0\n/work/here\n10.96.0.1\n2\nnameserver 10.96.0.10\n")
	})
}
