package lint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// handler is the action of a probe or a hook.
type handler struct {
	corev1.ProbeHandler
	at *field.Path
	// ifBroken is what follows if the action can never be carried out (PROBE-11, HOOK-2, HOOK-3).
	ifBroken string
}

var brokenProbe = map[string]string{
	"startup":   "the startup probe never passes and 0 pods become ready",
	"readiness": "the readiness probe never passes and 0 pods become ready",
	"liveness":  "the liveness probe never runs and a hung container is never restarted",
}

func (l *linter) checkHandlers(c *container) {
	var handlers []handler
	for _, p := range c.probes() {
		handlers = append(handlers, handler{p.ProbeHandler, p.at, brokenProbe[p.kind]})
	}
	addHook := func(name string, hook *corev1.LifecycleHandler, ifBroken string) {
		at := c.at.Child("lifecycle", name)
		if hook != nil && hook.TCPSocket != nil {
			l.add(cause.TCPSocketHook, c.of.Node, at.Child("tcpSocket"),
				"a tcpSocket hook is not implemented, so "+ifBroken, generalRemedy)
		} else if hook != nil {
			handlers = append(handlers, handler{
				corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}, at, ifBroken,
			})
		}
	}
	if c.Lifecycle != nil {
		addHook("postStart", c.Lifecycle.PostStart,
			"the postStart hook fails and the container is stopped at every start")
		addHook("preStop", c.Lifecycle.PreStop, "the preStop hook fails and the stop signal comes after 0 s")
	}
	for _, h := range handlers {
		switch {
		case h.HTTPGet != nil:
			l.checkPortName(c, h, h.at.Child("httpGet", "port"), h.HTTPGet.Port)
			l.checkHost(c, h)
		case h.TCPSocket != nil:
			l.checkPortName(c, h, h.at.Child("tcpSocket", "port"), h.TCPSocket.Port)
		case h.Exec != nil && len(h.Exec.Command) > 0:
			if !l.checkShellSyntax(c, h) {
				l.checkProgram(c, h)
			}
		}
	}
}

func (l *linter) checkPortName(c *container, h handler, at *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.Int || port.IntValue() != 0 || c.port(port).ContainerPort != 0 {
		return
	}
	remedy := fmt.Sprintf("give a port of %s the name %q, or use the port's number", c.Name, port.StrVal)
	for _, declared := range c.Ports {
		if declared.Name != "" {
			remedy = fmt.Sprintf("use a name that %s declares, such as %q, or the port's number", c.Name, declared.Name)
			break
		}
	}
	l.add(cause.UnknownPortName, c.of.Node,
		at, fmt.Sprintf("container %s has no port named %q, so %s", c.Name, port.StrVal, h.ifBroken), remedy)
}

func (l *linter) checkHost(c *container, h handler) {
	at := h.at.Child("httpGet", "host")
	switch host := h.HTTPGet.Host; {
	case host == "":
	case slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, host):
		if !c.of.Pod.HostNetwork {
			l.add(cause.ProbeHostAsHeader, c.of.Node, at,
				fmt.Sprintf("the node makes the request, so %s is the node itself and 0 requests reach the pod", host),
				"remove host, and have the server listen on the pod's address")
		}
	default:
		l.add(cause.ProbeHostAsHeader, c.of.Node,
			at, fmt.Sprintf("host is the address to connect to, so all replicas check %s and none checks itself", host),
			fmt.Sprintf("remove host, and add httpHeaders: [{name: Host, value: %s}]", host))
	}
}

// checkShellSyntax follows EXEC-1, and reports whether it found a fault.
func (l *linter) checkShellSyntax(c *container, h handler) bool {
	command, at := h.Exec.Command, h.at.Child("exec", "command")
	remedy := fmt.Sprintf("write command: [sh, -c, %q]", strings.Join(command, " "))
	if words := strings.Fields(command[0]); len(words) > 1 && !strings.Contains(command[0], "$(") {
		// A path may hold a space, but hardly an option or an operator.
		certain := !strings.Contains(words[0], "/") || strings.ContainsAny(command[0], "|&;<>") ||
			slices.ContainsFunc(words[1:], func(word string) bool { return word[0] == '-' || word[0] == '/' })
		l.add(errorOnlyIf(certain, cause.ExecNeedsShell), c.of.Node,
			at, fmt.Sprintf("no shell splits %q, which is taken as the name of one program, so %s",
				command[0], h.ifBroken), remedy)
		return true
	}
	if _, _, isScript := scriptOf(command); isScript || slices.Contains(command, "-c") {
		return false
	}
	for _, argument := range command[1:] {
		for _, operator := range []string{"|", "||", "&&", ">"} {
			if slices.Contains(strings.Fields(argument), operator) &&
				!slices.Contains([]string{"-e", "--eval", "-r"}, command[1]) {
				l.add(errorOnlyIf(false, cause.ExecNeedsShell), c.of.Node, at,
					fmt.Sprintf("no shell reads the %s, which %s gets as an argument, "+
						"so only 1 program runs and its exit code decides", operator, command[0]), remedy)
				return true
			}
		}
	}
	return false
}

func (l *linter) imageOf(c *container) (Image, bool) {
	if l.options.FindImage == nil || ptr.Deref(c.of.Pod.RuntimeClassName, "") == "process" {
		return Image{}, false
	}
	return l.options.FindImage(c.Image)
}

// usualTools are programs that scripts call and that no shell has built in.
var usualTools = []string{
	"curl", "wget", "nc", "grep", "cat", "sleep", "pgrep", "pkill", "killall", "pidof", "ps", "grpc_health_probe",
}

func (l *linter) checkProgram(c *container, h handler) {
	image, ok := l.imageOf(c)
	if !ok {
		return
	}
	var env []string
	for _, variable := range c.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	lacks := func(program string) bool {
		mounted := slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
			root := path.Clean(mount.MountPath)
			if !path.IsAbs(program) {
				return strings.Contains(program, "/") || strings.Contains(root, "bin")
			}
			return strings.HasPrefix(program+"/", root+"/")
		})
		found, err := image.HasProgram(program, env, c.WorkingDir)
		return err == nil && !found && !mounted && !strings.Contains(program, "$")
	}
	program := h.Exec.Command[0]
	// The image that a cluster pulls may be newer, and a container may write a file of its own.
	isInstalled := !strings.Contains(program, "/") || strings.Contains(program, "bin/")
	certain := isInstalled && c.ImagePullPolicy != corev1.PullAlways
	consequence := h.ifBroken
	if !lacks(program) {
		steps := stepsOf(h.Exec.Command)
		i := slices.IndexFunc(steps, func(s step) bool {
			return slices.Contains(usualTools, s.program()) && lacks(s.words[0])
		})
		if i < 0 {
			return
		}
		program, certain, consequence = steps[i].words[0], false, "that step of the script fails at once, every time"
	}
	remedy := "add the program to the image, or use an httpGet, tcpSocket or grpc handler"
	if c.preStop() != nil && c.preStop().Exec == h.Exec {
		remedy = "use the built-in action, " + cause.AdvisedPreStop + ", or add the program to the image"
	}
	l.add(errorOnlyIf(certain, cause.ProgramNotInImage), c.of.Node, h.at.Child("exec", "command"),
		fmt.Sprintf("image %s has no %s, so %s", c.Image, program, consequence), remedy)
}
