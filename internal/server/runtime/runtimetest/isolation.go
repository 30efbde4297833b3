package runtimetest

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

const showPrivileges = `grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\t' | tr '\n' ' '`

var isolationCases = map[string]func(*testing.T, *Pod){
	"volumes mount anywhere": func(t *testing.T, p *Pod) {
		settings, data := volume(t, map[string]string{"mode": "fast\n", "deep/key": "value\n"}), volume(t, nil)
		spec := p.Spec(`cat /etc/config/mode /usr/share/site/html/mode /lib/extra/mode /etc/hosts /data/inner/key
			touch /etc/config/new 2>/dev/null || echo read-only; echo saved >/data/file; echo made >/new/file`)
		spec.Mounts = []runtime.Mount{
			{Source: settings, Destination: "/data/inner", SubPath: "deep"},
			{Source: data, Destination: "/data"},
			{Source: data, Destination: "/new", SubPath: "a/b"},
			{Source: settings, Destination: "/etc/config", ReadOnly: true},
			{Source: settings, Destination: "/usr/share/site/html"},
			{Source: settings, Destination: "/lib/extra"},
			{Source: settings, Destination: "/etc/hosts", SubPath: "mode"},
		}
		p.Expect(spec, "fast\nfast\nfast\nfast\nvalue\nread-only\n")
		must(t, p.RemoveSandbox(t.Context(), p.PodUID))
		for file, want := range map[string]string{"file": "saved\n", "a/b/file": "made\n"} {
			got, _ := os.ReadFile(filepath.Join(data, file))
			equal(t, "after removal, "+file, string(got), want)
		}
	},

	"a subPath cannot leave its volume": func(t *testing.T, p *Pod) {
		inside, outside := volume(t, map[string]string{"real/file": "fine\n"}), volume(t, nil)
		must(t, os.Symlink(outside, inside+"/absolute"))
		must(t, os.Symlink("..", inside+"/relative"))
		must(t, os.Symlink("real", inside+"/harmless"))
		spec := p.Spec("cat /mnt/file")
		for _, subPath := range []string{"absolute", "absolute/new", "relative", "../x"} {
			spec.Mounts = []runtime.Mount{{Source: inside, SubPath: subPath, Destination: "/mnt"}}
			contains(t, subPath, p.refusal(spec), "leads out of the volume")
		}
		spec.Mounts[0].SubPath = "harmless"
		p.Expect(spec, "fine\n")
	},

	"the host's files and processes are out of sight": func(t *testing.T, p *Pod) {
		spec := p.Spec(`test -e "$DATA" || echo no data; ls -A /home; echo /proc/[0-9]*; ls /proc/1/fd; true`)
		spec.Env = []string{"DATA=" + p.DataDir}
		p.Expect(spec, "no data\n/proc/1\n0\n1\n2\n")
		equal(t, "through an exec's parent",
			p.exec(p.launch(p.Spec(idle)), `ls /proc/$PPID/root/ >/dev/null 2>&1 || echo refused`), "refused\n")
	},

	"a pod's containers share IPC but not processes": func(t *testing.T, p *Pod) {
		first := p.launch(p.Spec("echo shared >/dev/shm/note; " + idle))
		ipc := p.exec(first, "readlink /proc/self/ns/ipc")
		p.Expect(p.Spec("cat /dev/shm/note; readlink /proc/self/ns/ipc; echo /proc/[0-9]*"), "shared\n"+ipc+"/proc/1\n")
		other := p.NewPod(t, runtime.SandboxSpec{})
		other.Expect(other.Spec(`ls /dev/shm; [ "$(readlink /proc/self/ns/ipc)" != "`+ipc[:len(ipc)-1]+`" ]`), "")
	},

	"/dev/shm outlasts a container and a server": func(t *testing.T, p *Pod) {
		p.Expect(p.Spec("echo kept >/dev/shm/note; stat -c %a /dev/shm"), "1777\n")
		next := p.successor(t)
		spec := p.Spec("grep -q kept /dev/shm/note && " +
			"grep -q '/dev/shm .*nosuid,nodev,noexec.*size=65536k' /proc/mounts")
		_, err := next.Start(limited(t), spec)
		must(t, err)
		exit, err := next.Wait(limited(t), spec.ID)
		must(t, err)
		equal(t, "exit code", exit.Code, 0)
		must(t, next.Remove(limited(t), spec.ID))
	},

	"shareProcessNamespace": func(t *testing.T, p *Pod) {
		p = p.NewPod(t, runtime.SandboxSpec{SharePID: true})
		watcher := p.launch(p.Spec("echo up; exec busybox tail -f /dev/null"))
		sleeper := p.launch(p.Spec("busybox sleep 1001 & echo up; exec busybox sleep 1000"))
		sleeping := func(count string) func() bool {
			return func() bool { return p.exec(watcher, `busybox ps | grep -c '[s]leep 100'`) == count+"\n" }
		}
		eventually(t, "one container sees the other's processes", sleeping("2"))
		equal(t, "PID 1's root", p.exec(watcher, "ls /proc/1/root/ 2>/dev/null"), "")
		must(t, p.Signal(t.Context(), sleeper, syscall.SIGTERM))
		equal(t, "exit of a program that is not PID 1", p.wait(sleeper).Code, 143)
		eventually(t, "its child has gone with it", sleeping("0"))
	},

	"capabilities are a container's usual set": func(t *testing.T, p *Pod) {
		spec := p.Spec(showPrivileges)
		output, _ := p.Run(spec)
		contains(t, "privileges", output, "CapEff:00000000a80425fb CapBnd:00000000a80425fb")
		p.Expect(p.Spec(`(echo x >/proc/sys/kernel/domainname) 2>/dev/null || echo refused`), "refused\n")

		spec = p.Spec("true")
		spec.Security.AddCapabilities = []string{"NO_SUCH"}
		contains(t, "error", p.refusal(spec), `no capability "NO_SUCH"`)
	},

	"restrictions hold for the program and for execs": func(t *testing.T, p *Pod) {
		const script = showPrivileges + `; touch /file 2>/dev/null || echo read-only; busybox unshare -U true 2>/dev/null || echo filtered`
		const want = "CapEff:0000000000000400 CapBnd:0000000000000400 NoNewPrivs:1 Seccomp:2 read-only\nfiltered\n"
		spec := p.Spec(script + "; " + idle)
		spec.Security = runtime.Security{
			DropCapabilities: []string{"ALL"}, AddCapabilities: []string{"NET_BIND_SERVICE"},
			NoNewPrivileges: true, Seccomp: true, ReadOnlyRoot: true,
		}
		id := p.launch(spec)
		equal(t, "the program", p.log(id), want+"up\n")
		equal(t, "an exec", p.exec(id, script), want)
	},

	"users and groups are switched or the start fails": func(t *testing.T, p *Pod) {
		const script = `echo $(id -u) $(id -G) $(grep CapEff /proc/self/status) >/dev/stdout`
		const want = "4321 4000 5000 CapEff: 0000000000000000\n"
		spec := p.Spec(script + "; touch /tmp/file && echo up; exec sleep 1000")
		spec.Security = runtime.Security{UID: new(int64(4321)), GID: new(int64(4000)), Groups: []int64{5000}}
		if !p.HasOtherUsers() {
			contains(t, "error", p.refusal(spec), "cannot run as user 4321 without root")
			return
		}
		id := p.launch(spec)
		equal(t, "the program", p.log(id), want+"up\n")
		equal(t, "an exec", p.exec(id, script), want)
	},

	"sysctls reach only the pod": func(t *testing.T, p *Pod) {
		p = p.NewPod(t, runtime.SandboxSpec{Sysctls: map[string]string{"net.ipv4.tcp_keepalive_time": "123"}})
		p.Expect(p.Spec("cat /proc/sys/net/ipv4/tcp_keepalive_time"), "123\n")
		refused := runtime.SandboxSpec{PodUID: p.PodUID + "x", Sysctls: map[string]string{"vm.no_such_setting": "1"}}
		if _, err := p.StartSandbox(t.Context(), refused); err == nil {
			t.Error("a setting of the host's was accepted")
		} else {
			contains(t, "error", err.Error(), "not a setting of the pod's own")
		}
		must(t, p.RemoveSandbox(t.Context(), refused.PodUID))
	},
}
