package node

import (
	"os"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

// A pod's status can lag behind its containers, and its checkpoint ends with the keeper.
// The files here keep a pod that runs to completion from doing its work twice.

// killedCode is the exit code after SIGKILL, which is also how the containers of a failed node end.
const killedCode = 137

// prepareRecords makes a container's files on disk before it starts. exitFile is empty if no exit is to be recorded.
func (t taskRun) prepareRecords() (exitFile string, err error) {
	name := t.spec().Name
	if t.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return "", t.files.CreateTerminationLog(name, t.Attempt)
	}
	// This fails on a full disk, so it comes before the file that says that the container has begun.
	if err := t.files.ReserveExitFile(name, t.Attempt); err != nil {
		return "", err
	}
	if err := t.files.CreateTerminationLog(name, t.Attempt); err != nil {
		return "", err
	}
	return t.files.ExitFile(name, t.Attempt), t.files.SyncNames()
}

// recordedRuns returns what the disk knows of each container's latest run, by the container's name.
func (w *worker) recordedRuns(pod *corev1.Pod) map[string]lifecycle.Run {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return nil
	}
	runs := map[string]lifecycle.Run{}
	for container := range kube.Containers(&pod.Spec) {
		attempt, exit, exited := w.files.LastExit(container.Name)
		id := instanceID(w.node.kindOf(pod, container.Image), w.containerID(container.Name, attempt))
		run := lifecycle.Run{Attempt: attempt, Instance: lifecycle.Instance{ID: id, Image: container.Image}}
		if exited && exit.Code != killedCode {
			run.Exit = &lifecycle.Exit{ID: id, Code: int32(exit.Code), Reason: lifecycle.Error, FinishedAt: exit.At}
			if exit.Code == 0 {
				run.Exit.Reason = lifecycle.Completed
			}
			run.Exit.Message = fitMessage(pod, readTail(w.files.TerminationLog(container.Name, attempt), messageLimit))
			runs[container.Name] = run
		} else if w.beganOnce(pod, container.Name) {
			runs[container.Name] = run
		}
	}
	return runs
}

// beganOnce reports whether a container that may never start again has begun.
// The evidence is the termination log, which reaches the disk before the process starts.
func (w *worker) beganOnce(pod *corev1.Pod, container string) bool {
	_, err := os.Stat(w.files.TerminationLog(container, 0))
	return err == nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever
}
