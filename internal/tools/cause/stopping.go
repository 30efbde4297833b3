package cause

var stopping = &Topic{Name: "A pod stops slowly or badly", Page: "reference/lifecycle.md#stopping"}

var (
	StoppedWhileRouted = stopping.add(Cause{
		Lint: "no-prestop-delay", Severity: Warning, Drill: "stopped-while-routed", Why: "stopped-while-routed",
		Title: "Nothing holds the stop signal back until the endpoint is removed",
		Explanation: `Proxies learn of a deletion later than the pod does, and go on sending it new connections,
			which a stopped server refuses. Lint warns when the signal comes before the traffic path has dropped the
			pod, which takes kube-proxy 2 s, and no flag or variable suggests that the server waits by itself.`,
		Remedy: `Keep serving until the endpoint is gone: add a preStop sleep that is longer than the endpoint
			lag, and allow for it in the grace period.`,
	})
	PreStopUsesGrace = stopping.add(Cause{
		Lint: "prestop-uses-up-grace", Severity: Error, Why: "prestop-overran",
		Title: "The preStop hook leaves no time to shut down",
		Explanation: `The grace period includes the hook. When the hook uses it up, SIGKILL follows the stop signal
			after only 2 s. Lint gives an error when the hook sleeps for longer than the grace period, and a warning
			when it leaves 2 s or less.`,
		Remedy: `Shorten the hook, or raise terminationGracePeriodSeconds to cover both the hook and the
			shutdown.`,
	})
	ShellAsPID1 = stopping.add(Cause{
		Lint: "shell-as-pid-1", Severity: Warning, Why: "shell-as-pid-1",
		Title: "A shell runs as PID 1 and does not pass the stop signal on",
		Explanation: `A shell script with neither exec nor a trap that forwards the signal keeps it from the server.
			Every stop then takes the whole grace period and ends in SIGKILL.`,
		Remedy: "Start the script's last command with exec, or trap TERM.",
	})
	PreStopDoesNotWait = stopping.add(Cause{
		Lint: "prestop-does-not-wait", Severity: Warning,
		Title: "The preStop hook asks for a graceful stop and does not wait for it",
		Explanation: `A command such as "nginx -s quit" returns at once. If the hook ends on it, the stop signal
			follows and can cut the requests in flight.`,
		Remedy: `End the hook with a loop that waits for the server to exit, or with a sleep as long as the
			longest request.`,
	})
	GraceDelaysRestart = stopping.add(Cause{
		Lint: "grace-delays-restart", Severity: Info, Title: "A long grace period also delays restarts by liveness",
		Explanation: `A hung container ignores the stop signal, so after liveness fails it stays down for the pod's
			whole grace period. Lint says so from 120 s.`,
		Remedy: "Set terminationGracePeriodSeconds: 30 on the livenessProbe.",
	})
	ProgramNotInImage = stopping.add(Cause{
		Lint: "program-not-in-image", Severity: Error, Title: "A probe or hook runs a program that the image lacks",
		Explanation: `The probe or hook fails every time. Lint can check this only when the image is in the local
			store.`,
		Remedy: "Add the program to the image, or use an httpGet, tcpSocket or grpc handler.",
	})
	TCPSocketHook = stopping.add(Cause{
		Lint: "tcp-socket-hook", Severity: Error, Title: "A tcpSocket hook is accepted and always fails",
		Explanation: "The API has this handler for hooks, but nodes do not implement it.",
		Remedy:      "Use sleep, exec or httpGet.",
	})
	CutInFlight = stopping.add(Cause{
		Drill: "cut-in-flight", Title: "A pod exited with requests unanswered",
		Explanation: `The server exited before it had answered the requests that it had accepted. This leaves no
			trace in the API, so only a drill finds it.`,
		Remedy: "On the stop signal, the application must finish the requests that it has begun before it exits.",
	})
	KeepAliveClosed = stopping.add(Cause{
		Drill: "keepalive-closed", Title: "A pod stopped while clients were reusing connections to it",
		Explanation: `Removing an endpoint stops only new connections. A request sent on an open connection just as
			the server closes it is lost.`,
		Remedy: `After the stop signal, the application must answer on its open connections with "Connection:
			close" (GOAWAY in HTTP/2, a close frame on a WebSocket) and wait for clients to move. A preStop sleep does
			not move them.`,
	})
	SignalIgnored = stopping.add(Cause{
		Drill: "signal-ignored", Why: "outlives-signal", Title: "A container does not exit on the stop signal",
		Explanation: `It goes on running until the grace period ends, and is then killed in the middle of whatever it
			is doing.`,
		Remedy: `The application must handle the stop signal and exit; as PID 1 it has no default action. If a
			shell starts it, use exec, since a shell does not pass signals on. If it is only slow to stop, raise
			terminationGracePeriodSeconds.`,
	})
	SignalNotForwarded = stopping.add(Cause{
		Lint: "signal-not-forwarded", Severity: Warning, Drill: "signal-not-forwarded",
		Title: "PID 1 did not pass the stop signal to its child",
		Explanation: `Only PID 1 gets the stop signal. When that is a wrapper, such as npm or a start script, the
			real server never hears of the stop, and is killed when the wrapper ends. Lint warns of npm, yarn,
			pnpm, npx and go run.`,
		Remedy: `Run the server's own command as the container's command, or start it with exec, so that it gets
			the stop signal.`,
	})
	ChildKilled = stopping.add(Cause{
		Drill: "child-killed", Title: "PID 1 exited without waiting for its child",
		Explanation: `When PID 1 exits, every other process of the container is killed at once. A child that was
			finishing its work gets no time to, even if it was passed the stop signal.`,
		Remedy: `Start the child with exec, or have PID 1 pass the stop signal on and then wait until the child has
			exited.`,
	})
	SiblingExitedFirst = stopping.add(Cause{
		Lint: "sidecar-stops-first", Severity: Warning, Drill: "sibling-exited-first",
		Title: "Another container of the pod exited while this one still served",
		Explanation: `The ordinary containers of a pod are all told to stop at once. A proxy or helper that exits
			first breaks the requests that the application is still answering. Lint checks this for a mesh's
			sidecar that is an ordinary container, and where only some containers have a preStop hook.`,
		Remedy: `Make the other container a native sidecar (an init container with restartPolicy Always), which
			is stopped last, or give it the same preStop hook.`,
	})
	GraceTooShort = stopping.add(Cause{
		Drill: "grace-too-short", Why: "grace-too-short", Title: "The shutdown outlasted the grace period",
		Explanation: `The preStop hook and the shutdown share one grace period. The container was still stopping when
			it ended, and was killed.`,
		Remedy: `Raise terminationGracePeriodSeconds to cover the preStop hook and the shutdown together, or
			make the shutdown quicker.`,
	})
	PreStopFailed = stopping.add(Cause{
		Drill: "prestop-failed", Why: "prestop-failed", Title: "The preStop hook failed",
		Explanation: `The node sends the stop signal as soon as the hook fails, so there is no pause for traffic to
			move away.`,
		Remedy: "Fix the preStop hook. To wait, use the built-in `sleep: {seconds: N}`, which needs nothing " +
			"in the image.",
	})
	UncleanExit = stopping.add(Cause{
		Drill: "unclean-exit", Title: "A worker exited with an error when it was told to stop",
		Explanation: `Drill judges a pod that has no Service by its exit code. An error suggests that it dropped its
			work.`,
		Remedy: "On the stop signal, the application must finish its work and exit 0.",
	})
	WorkDropped = stopping.add(Cause{
		Drill: "work-dropped", Title: "A worker was stopped with a job in hand, and the job was lost",
		Explanation: `The job had left the queue, was never listed as done, and was not handed out again. Drill counts
			jobs only for a workload that has job commands in the settings.`,
		Remedy: `On the stop signal, the worker must take no new job, finish those that it holds within the grace
			period, and only then exit. Or have it acknowledge a job only when that is done.`,
	})
	WorkRepeated = stopping.add(Cause{
		Drill: "work-repeated", Title: "A job was done twice",
		Explanation: `A worker did the job and stopped before the queue knew, so another did it again. This is a warning
			unless the settings forbid it.`,
		Remedy: `Make the job safe to repeat, for example by recording its id with its effect. To make repeats rarer,
			have the worker acknowledge its last job before it exits.`,
	})
	PreStopRunning = stopping.add(Cause{
		Why: "prestop-running", Title: "The preStop hook is still running",
		Explanation: "The container gets the stop signal when the hook returns, or when the grace period ends.",
		Remedy:      "Nothing, if the hook is meant to take this long.",
	})
	SignalHeld = stopping.add(Cause{
		Why: "signal-held", Title: "The stop signal is being held back",
		Explanation: `It waits for the pod's requests to finish or, for a sidecar, for the containers that started
			later.`,
		Remedy: "Nothing: the signal comes within half of the grace period.",
	})
	Finalizers = stopping.add(Cause{
		Why: "finalizers", Title: "Finalizers keep the pod from going",
		Explanation: "A deleted object stays in the API until the controller that owns each finalizer removes it.",
		Remedy: `Look at the controller that owns the finalizer. Remove it by hand only if that controller is
			gone for good.`,
	})
)
