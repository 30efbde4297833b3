package cause

var exits = &Topic{Name: "A container ends", Page: "reference/lifecycle.md#restarts-and-exits"}

var (
	Crash = exits.add(Cause{
		Drill: "crashed", Why: "crash", Title: "A container exited by itself",
		Explanation: `Nobody asked it to stop. The node restarts it as its restartPolicy says, and waits longer each
			time (CrashLoopBackOff).`,
		Remedy: `Its log says why it exited: see kubectl logs --previous. If something that it needs was away, it
			should retry and keep running.`,
	})
	ExitsWhenDone = exits.add(Cause{
		Why: "exits-when-done", Title: "A container exits with code 0 and is started again",
		Explanation: "With restartPolicy Always, even a successful exit leads to a restart.",
		Remedy:      "Keep a server in the foreground. Work that ends belongs in a Job or an init container.",
	})
	OOMKill = exits.add(Cause{
		Why: "oom-kill", Title: "A container was killed for its use of memory",
		Explanation: `The kernel kills a container that passes its memory limit, or one on a node that has run out of
			memory (OOMKilled).`,
		Remedy: "Raise resources.limits.memory, or make the program use less: cap its heap, or look for a leak.",
	})
	Killed = exits.add(Cause{
		Why: "killed", Title: "Something else killed a container",
		Explanation: `Its exit code is that of SIGKILL or SIGTERM, and neither a probe nor its memory limit is on record
			as the cause. A script that passes on a killed child's code looks the same.`,
		Remedy: `Look for who sent the signal: a person, another container, or the node when it restarted or ran
			out of memory.`,
	})
	LivenessKill = exits.add(Cause{
		Why: "liveness-kill", Title: "The liveness probe restarted a container",
		Explanation: "The probe got a bad answer failureThreshold times in a row.",
		Remedy:      LivenessFailing.Remedy,
	})
	PodFailed = exits.add(Cause{
		Why: "pod-failed", Title: "The node ended the whole pod",
		Explanation: "This happens, for example, when activeDeadlineSeconds runs out.",
		Remedy:      "Deal with what the message names. The pod itself never runs again.",
	})
	NodeLost = exits.add(Cause{
		Why: "node-lost", Title: "The pod's node is silent",
		Explanation: `Only the node reports on its pods, so the pod's status may be out of date and its deletion
			cannot finish.`,
		Remedy: "Bring the node back, or delete it so that its pods are replaced.",
	})
)
