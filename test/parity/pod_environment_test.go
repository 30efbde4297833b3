//go:build linux

package parity

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {A: map, B: map, C: map}}`
	secret   = `{apiVersion: v1, kind: Secret, metadata: {name: secret}, stringData: {B: secret, C: secret}}`
)

// prints runs a pod to its end, and compares the words that app logs.
func (s *Space) prints(spec, script, want string) {
	s.Helper()
	s.Pod("p", `{restartPolicy: Never, `+spec+`}`, script)
	Equal(s, "the output", strings.Join(strings.Fields(s.output("p")), " "), want)
}

var _ = group("environment",
	Case{Name: "later sources of a variable win", Covers: "ENV-1", Run: func(s *Space) {
		s.Apply(settings)
		s.Apply(secret)
		s.prints(`containers: [{name: app, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: secret}}, {prefix: X_, secretRef: {name: secret}},
			{secretRef: {name: absent, optional: true}}], env: [{name: C, value: literal}]}]`,
			`echo $A $B $C $X_C`, "map secret literal secret")
	}},
	Case{Name: "a variable comes from a key, a field or a resource", Covers: "ENV-1", Run: func(s *Space) {
		s.Apply(settings)
		s.Apply(secret)
		s.prints(`containers: [{name: app, resources: {requests: {cpu: 5m}}, env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: C}}},
			{name: B, valueFrom: {secretKeyRef: {name: secret, key: C}}}, {name: C, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
			{name: D, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}, {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}]`,
			`echo $A $B $C $D; [ $IP = $(hostname -i) ] && echo same`, "map secret p 5 same")
	}},
	Case{Name: "references expand once and never from the image", Covers: "ENV-2", Run: func(s *Space) {
		s.Apply(settings)
		s.prints(`containers: [{name: app, envFrom: [{configMapRef: {name: settings}}], env: [{name: X, value: "$(A)+$(Y)"}, {name: "Y", value: later}],
			command: [echo, "$(X)", "$(Y)", "$$(Y)", "$(PATH)", "$(NONE)"]}]`,
			"", "map+$(Y) later $(Y) $(PATH) $(NONE)")
	}},
	Case{Name: "a Service gives variables to later pods", Covers: "ENV-1", Run: func(s *Space) {
		s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: my-db}, spec: {ports: [{name: sql, port: 5432}]}}`)
		s.once("p", ``, `echo $MY_DB_SERVICE_PORT_SQL $MY_DB_PORT $KUBERNETES_SERVICE_PORT`)
		if got := s.output("p"); !matches(got, `^5432 tcp://10\.96\.[\d.]+:5432 443\n$`) {
			s.Mistimed("the variables are %q", got) // the node may hear of the pod first
		}
	}},
	Case{Name: "args replace the image's command", Covers: "ENV-3", Run: func(s *Space) {
		s.Pod("p", `{restartPolicy: Never, containers: [{name: app, image: "nginx:1.25", args: [echo, only]}]}`)
		Equal(s, "the output", s.output("p"), "only\n")
	}},
	Case{Name: "a command discards the image's arguments", Covers: "ENV-3", Run: func(s *Space) {
		s.prints(`containers: [{name: app, image: "nginx:1.25", command: [echo, only]}]`, "", "only")
	}},
	Case{Name: "a missing ConfigMap holds the container until it appears", Covers: "ENV-1 failures",
		Run: func(s *Space) {
			s.App("p", `envFrom: [{configMapRef: {name: settings}}]`, polite)
			waiting := s.AwaitShown("p", "CreateContainerConfigError")
			Equal(s, "the pod", []string{string(waiting.Status.Phase), waiting.Container("app").State.Waiting.Message},
				[]string{"Pending", `configmap "settings" not found`})
			s.Apply(settings)
			Equal(s, "RESTARTS", s.AwaitReady("p").Restarts, "0")
		}},
	Case{Name: "a missing key is named", Covers: "ENV-1", Run: func(s *Space) {
		s.Apply(secret)
		s.App("p", `env: [{name: A, valueFrom: {secretKeyRef: {name: secret, key: absent}}}]`, polite)
		s.AwaitEvent("p", "^Warning Failed: Error: couldn't find key absent in Secret "+s.Namespace+"/secret$")
	}},
	Case{Name: "a pod has its own name, hosts and resolver", Covers: "NET-1", Run: func(s *Space) {
		s.prints(`hostname: db, subdomain: all, hostAliases: [{ip: 192.0.2.1, hostnames: [old]}], dnsConfig: {searches: [example.com], options: [{name: ndots, value: "2"}]}, containers: [{name: app}]`,
			`hostname; hostname -f; grep old /etc/hosts; grep -o 'example.com$' /etc/resolv.conf; grep -o 'ndots.*' /etc/resolv.conf`,
			"db db.all."+s.Namespace+".svc.cluster.local 192.0.2.1 old example.com ndots:2")
	}},
	Case{Name: "containers share localhost and IPC but not processes", Covers: "NET-2", Run: func(s *Space) {
		s.Pod("p", `containers: [{name: a}, {name: b}]`, "echo shared >/dev/shm/note; "+server, polite)
		s.started("p", "a")
		s.AwaitReady("p")
		Equal(s, "what b sees", s.Exec("p", "b", `wget -qO- 127.0.0.1:8080; cat /dev/shm/note; pidof httpd; true`),
			"hello\nshared\n")
		Equal(s, "the IPC namespace", s.Exec("p", "b", "readlink /proc/1/ns/ipc"),
			s.Exec("p", "a", "readlink /proc/1/ns/ipc"))
	}},
	Case{Name: "a container runs as the user and groups it asks for", Covers: "SEC-1", Run: func(s *Space) {
		s.prints(`securityContext: {runAsUser: 1000, runAsGroup: 2000, fsGroup: 3000, supplementalGroups: [4000]}, volumes: [{name: v, emptyDir: {}}],
			containers: [{name: app, securityContext: {runAsUser: 1001}, volumeMounts: [{name: v, mountPath: /v}]}]`,
			`id -u; id -G | tr ' ' '\n' | sort -u; touch /v/f; stat -c %g /v/f`, "1001 2000 3000 4000 3000")
	}},
	Case{Name: "runAsNonRoot refuses an image that runs as root", Covers: "SEC-1", Run: func(s *Space) {
		s.App("p", `securityContext: {runAsNonRoot: true}`, polite)
		s.Match("the message", s.AwaitShown("p", "CreateContainerConfigError").Container("app").State.Waiting.Message,
			"^container has runAsNonRoot and image will run as root")
	}},
	Case{Name: "a container is confined as it asks", Covers: "SEC-2", Run: func(s *Space) {
		s.prints(`containers: [{name: app, securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}, allowPrivilegeEscalation: false,
			readOnlyRootFilesystem: true, seccompProfile: {type: RuntimeDefault}}}]`,
			`grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status; touch /f 2>&1`,
			"CapEff: 0000000000000400 NoNewPrivs: 1 Seccomp: 2 touch: /f: Read-only file system")
	}},
	Case{Name: "a container has the usual capabilities", Covers: "SEC-2", Run: func(s *Space) {
		s.prints(`containers: [{name: app}]`, `grep CapEff /proc/self/status`, "CapEff: 00000000a80425fb")
	}},
)

var _ = group("volumes",
	Case{Name: "a missing ConfigMap holds the pod until it appears", Covers: "VOL-1 failures", Run: func(s *Space) {
		s.Pod("p",
			`{volumes: [{name: v, configMap: {name: settings}}], containers: [{name: app, volumeMounts: [{name: v, mountPath: /v}]}]}`, polite)
		s.AwaitEvent("p",
			`^Warning FailedMount: MountVolume.SetUp failed for volume "v" : configmap "settings" not found$`)
		Equal(s, "the network",
			s.AwaitShown("p", "ContainerCreating").Condition(corev1.PodReadyToStartContainers).Status,
			corev1.ConditionFalse)
		s.Apply(settings)
		s.AwaitReady("p")
	}},
	Case{Name: "a ConfigMap's files are updated except through a subPath", Covers: "VOL-2", Run: func(s *Space) {
		s.Apply(settings)
		s.Pod("p",
			`{volumes: [{name: v, configMap: {name: settings}}], containers: [{name: app, volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /etc/A, subPath: A}]}]}`,
			`echo up; until grep -q new /v/A; do sleep 0.5; done; echo now $(cat /etc/A) $(readlink /v/A); `+polite)
		log := s.started("p", "app")
		s.Apply(strings.Replace(settings, "A: map", "A: new", 1))
		s.Until("the new file", func() error {
			// A change to the pod spares Kubernetes its wait of a minute.
			s.patchPod("p", fmt.Sprintf(`{"metadata":{"annotations":{"at":"%d"}}}`, time.Now().Unix()/3))
			if len(log.Lines("^now")) == 0 {
				return errors.New("it has not changed")
			}
			return nil
		})
		Equal(s, "the subPath and the link", log.Lines("^now")[0].Text, "now map ..data/A")
	}},
	Case{Name: "a projection has its sources' files and modes and is read-only", Covers: "VOL-2", Run: func(s *Space) {
		s.Apply(settings)
		s.Apply(secret)
		s.prints(`volumes: [{name: v, projected: {defaultMode: 0440, sources: [{configMap: {name: settings, items: [{key: A, path: in/a, mode: 0400}]}}, {secret: {name: secret}},
			{downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}], containers: [{name: app, volumeMounts: [{name: v, mountPath: /v}]}]`,
			`cd /v; for f in in/a B labels; do stat -Lc %a $f; cat $f; echo; done; touch new 2>&1`,
			`400 map 440 secret 440 app="p" touch: new: Read-only file system`)
	}},
	Case{Name: "a volume can be mounted inside a read-only one", Covers: "VOL-2", Run: func(s *Space) {
		s.Apply(settings)
		s.prints(`volumes: [{name: outer, configMap: {name: settings}}, {name: inner, emptyDir: {}}],
			containers: [{name: app, volumeMounts: [{name: inner, mountPath: /v/in/side}, {name: outer, mountPath: /v}]}]`,
			`touch /v/in/side/f; ls /v/in/side; cat /v/A`, "f map")
	}},
	Case{Name: "an emptyDir passes files on and can be memory", Covers: "VOL-3", Run: func(s *Space) {
		s.prints(`volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: 1Mi}}],
			initContainers: [{name: init, command: [sh, -c, "echo note >/v/f"], volumeMounts: [{name: v, mountPath: /v, subPath: part}]}],
			containers: [{name: app, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]`,
			`cat /v/part/f; df -k /v | awk 'NR==2 {print $1, $2}'; touch /v/f 2>&1`,
			"note tmpfs 1024 touch: /v/f: Read-only file system")
	}},
	Case{Name: "a pod gets its service account's files", Covers: "VOL-2", Run: func(s *Space) {
		s.prints(`containers: [{name: app}]`, `cd /var/run/secrets/kubernetes.io/serviceaccount; ls; cat namespace`,
			"ca.crt namespace token "+s.Namespace)
	}},
)
