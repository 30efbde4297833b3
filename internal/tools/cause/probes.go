package cause

var probes = &Topic{Name: "Probes", Page: "reference/lifecycle.md#when-probes-run"}

var (
	NotReadyWhenRouted = probes.add(Cause{
		Lint: "no-readiness-probe", Severity: Warning, Drill: "not-ready-when-routed",
		Title: "A Service sends traffic to a container with no readiness probe",
		Explanation: `A pod gets traffic as soon as it is ready. With no readiness probe, or one that passes too
			early, that is before the server can answer, so each new pod loses requests.`,
		Remedy: "Give the container a readiness probe that passes only when it can answer real requests.",
	})
	LivenessBeforeReadiness = probes.add(Cause{
		Lint: "liveness-before-readiness", Severity: Info,
		Title: "Liveness acts no later than readiness on the same check",
		Explanation: `Both probes make the same check, and liveness takes no longer to fail. An overloaded pod is
			therefore restarted when it only needed a rest from traffic.`,
		Remedy: `Raise the liveness probe's failureThreshold, so that it takes twice as long to fail as
			readiness.`,
	})
	KilledDuringStartup = probes.add(Cause{
		Lint: "no-startup-allowance", Severity: Warning, Drill: "killed-during-startup", Why: "killed-during-startup",
		Title: "Liveness can kill a container that is still starting",
		Explanation: `A liveness or startup probe gives up before the program is up, and the same happens after every
			restart. With no startup probe, lint warns if liveness can kill in under 20 s, or in under
			30 s for a JVM or a store with a volume. For the rest it gives an info under 30 s.`,
		Remedy: `Add a startup probe whose periodSeconds times failureThreshold is well above the slowest start.
			It costs a quick start nothing.`,
	})
	LivenessTooTight = probes.add(Cause{
		Lint: "liveness-too-tight", Severity: Warning, Drill: "liveness-too-tight", Why: "liveness-timeout",
		Title: "One short stall restarts the container",
		Explanation: `The liveness probe cannot tell a pause, such as a garbage collection, from a hang. Lint warns
			when a stall of 5 s or less is enough for a restart.`,
		Remedy: "Raise the liveness probe's failureThreshold or timeoutSeconds, so that it outlasts a pause.",
	})
	ReadinessTooTight = probes.add(Cause{
		Lint: "readiness-too-tight", Severity: Info, Title: "One short stall takes the pod out of its Service",
		Explanation: `A stall of 2 s or less makes the pod unready. Its load moves to the other pods, which may then
			stall too.`,
		Remedy: "Raise failureThreshold to 3, or timeoutSeconds to 3.",
	})
	TimeoutAbovePeriod = probes.add(Cause{
		Lint: "timeout-above-period", Severity: Info, Title: "A probe's timeout is longer than its period",
		Explanation: `Attempts never overlap. On a hung container the timeout therefore sets the pace, and the probe
			takes longer to fail than its period suggests.`,
		Remedy: "Raise periodSeconds to the timeout, or lower timeoutSeconds to the period.",
	})
	FirstProbeDelayed = probes.add(Cause{
		Lint: "first-probe-delayed", Severity: Info, Title: "A long period delays the first probe that can pass",
		Explanation: `Probes run on ticks of periodSeconds, and initialDelaySeconds only skips ticks. Lint says so when
			the first probe that can pass comes 15 s or more after the initial delay.`,
		Remedy: "Lower periodSeconds to 5 or less, and raise failureThreshold to keep the same allowance.",
	})
	UnknownPortName = probes.add(Cause{
		Lint: "unknown-port-name", Severity: Error, Why: "unknown-port-name",
		Title: "A probe or hook names a port that its container does not declare",
		Explanation: `A port's name is looked up only in the container's own ports. If it is not there, the probe or
			hook never runs. A port number need not be declared.`,
		Remedy: "Use the port's number, or a name from this container's own ports.",
	})
	ProbeHostAsHeader = probes.add(Cause{
		Lint: "probe-host-as-header", Severity: Warning,
		Title: "httpGet.host sends the request somewhere other than the pod",
		Explanation: `The host field is the address that the node connects to. It does not set the Host header, and
			localhost means the node itself.`,
		Remedy: "Remove host. To send a Host header, use httpHeaders.",
	})
	ExecNeedsShell = probes.add(Cause{
		Lint: "exec-needs-shell", Severity: Error, Title: "An exec command is written for a shell, and none runs it",
		Explanation: `An exec handler runs one program with a list of arguments. A pipeline or a whole command line
			in one argument is not split or interpreted.`,
		Remedy: `Write the command as [sh, -c, "COMMAND LINE"].`,
	})
	HeavyExecProbe = probes.add(Cause{
		Lint: "heavy-exec-probe", Severity: Warning, Title: "A probe starts an interpreter or JVM every few seconds",
		Explanation: `The probe's process counts against the container's CPU and memory limits, so it can time out
			under load. Lint warns when it runs every 15 s or more often.`,
		Remedy: "Probe the running process over HTTP or gRPC, or raise periodSeconds to 30 or more.",
	})
	LivenessCascade = probes.add(Cause{
		Lint: "liveness-checks-dependency", Severity: Warning, Drill: "liveness-cascade", Why: "liveness-cascade",
		Title: "A liveness probe seems to check another service",
		Explanation: `When something that the replicas share is down, all of them fail liveness and restart together.
			Lint guesses this from the probe's path or command. Drill sees the restarts when it disrupts the dependency,
			and why when several replicas fail the probe at once.`,
		Remedy: "Make the liveness probe check only the process itself. A restart cannot fix a dependency.",
	})
	HangUnnoticed = probes.add(Cause{
		Lint: "tcp-probe-on-http", Severity: Warning, Drill: "hang-unnoticed",
		Title: "TCP is the only check of an HTTP server",
		Explanation: `A process that hangs or answers only with errors still passes a TCP check, as it does when it
			has no probe. The pod then keeps its traffic and is never restarted.`,
		Remedy: `Use liveness and readiness probes that need an answer from the process, such as httpGet. The
			kernel accepts a TCP connection for a process that hangs.`,
	})
	Starting = probes.add(Cause{
		Why: "starting", Title: "The startup probe has not passed yet",
		Explanation: "The other probes wait for the startup probe, and the pod gets no traffic until it passes.",
		Remedy:      "Wait, or read its log to see what takes the time.",
	})
	AwaitingProbe = probes.add(Cause{
		Why: "awaiting-probe", Title: "The first probe has yet to run",
		Explanation: "The container runs and no probe is known to have failed, but it is not ready until one passes.",
		Remedy: `Probes run on ticks of periodSeconds, and initialDelaySeconds only skips ticks. Lower both to
			be ready sooner.`,
	})
	ReadinessFailing = probes.add(Cause{
		Why: "readiness-failing", Title: "The readiness probe fails",
		Explanation: "The pod is out of its Services until the probe passes. It is not restarted for this.",
		Remedy:      "The container itself says that it is not ready. Its answer and its log should say why.",
	})
	ReadinessCascade = probes.add(Cause{
		Why: "readiness-cascade", Title: "Readiness fails in several replicas together",
		Explanation: `The probe depends on something that the replicas share, so one fault leaves the Service with no
			endpoints.`,
		Remedy: `Restore what they share. Then leave it out of readiness, unless no request at all can be served
			without it.`,
	})
	LivenessFailing = probes.add(Cause{
		Why: "liveness-failing", Title: "The liveness probe is failing",
		Explanation: "The container will be restarted when the failures reach failureThreshold.",
		Remedy:      "Find out why the check fails. Liveness should fail only when a restart would help.",
	})
	ProbeCannotRun = probes.add(Cause{
		Why: "probe-cannot-run", Title: "The program of an exec probe cannot be run",
		Explanation: "Such an attempt counts as neither a pass nor a failure, so the probe never reaches a verdict.",
		Remedy:      "Add the program to the image, or use an httpGet, tcpSocket or grpc probe.",
	})
	ProbeStalled = probes.add(Cause{
		Why: "probe-stalled", Title: "The answer to a probe stalls in its body",
		Explanation: "The server sends its headers and then hangs. That counts as neither a pass nor a failure.",
		Remedy: `Find where the server stalls, and probe a path that does its work first and then answers in a
			few bytes.`,
	})
	ProbeWrongProtocol = probes.add(Cause{
		Lint: "probe-wrong-protocol", Severity: Info, Drill: "probe-wrong-protocol", Why: "probe-wrong-protocol",
		Title: "A probe speaks another protocol than its port",
		Explanation: `The server is up, but one side speaks TLS and the other does not, so the probe can never pass.
			The built-in gRPC probe speaks only plain text. Lint mentions that where a container shows signs of TLS.`,
		Remedy: `Set the scheme of an httpGet probe to match the port. For gRPC over TLS, serve the health service on a
			second port without TLS, or use an exec probe that speaks TLS. More time to start does not help.`,
	})
	ProbeWrongAddress = probes.add(Cause{
		Lint: "probe-wrong-address", Severity: Warning, Why: "probe-wrong-address",
		Title: "A server listens where no probe or Service reaches it",
		Explanation: `Probes and Services connect to the pod's own address, and the server listens only on loopback.
			Lint sees that on the command line of a few known servers.`,
		Remedy: "Have the server listen on 0.0.0.0. More time to start does not help.",
	})
	GRPCNeverConnected = probes.add(Cause{
		Drill: "grpc-never-connected", Title: "A gRPC probe never connected, and the port may speak TLS",
		Explanation: `The probe had the container killed, and no pod of that version was seen to stay ready. The
			container shows signs of TLS, which a gRPC probe does not speak. The probe's message is the same for a
			closed port, so drill cannot tell that from a slow start.`,
		Remedy: `If the port speaks TLS, serve health on a port without it, since more time will not help. If the
			server was only slow, give a startup probe more time. With --keep, evenkeel why tries the port.`,
	})
	ProbeRedirected = probes.add(Cause{
		Why: "probe-redirected", Title: "A probe passes only by way of a redirect",
		Explanation: `A redirect to another host or to a login page counts as a pass, whatever the state of the
			application.`,
		Remedy: `Probe a path that answers 200 by itself, and exempt that path from login and from redirects to
			HTTPS.`,
	})
	ReadinessGate = probes.add(Cause{
		Why: "readiness-gate", Title: "A readiness gate is not open",
		Explanation: `The containers are ready, but the pod also waits for a condition that another controller must
			set.`,
		Remedy: `Look at the controller that is to set this condition, such as a load balancer's, or remove the
			gate.`,
	})
)
