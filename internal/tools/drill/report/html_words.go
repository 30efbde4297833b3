package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const dependencyCondition = "no container restarts, the service comes back, " +
	"and readiness does not empty the Service without need"

// passConditions complete "It passes if", by scenario. noLoss stands for what may be lost.
var passConditions = map[string]string{
	"rollout":            noLoss + ", every pod stops by itself, and the rollout and any undo finish",
	"evict":              noLoss + ", and the evictions finish",
	"during":             noLoss + ", every pod stops by itself, and the workload settles",
	"dependency-rollout": noLoss + " at the caller",
	"bad-release":        "the old version keeps serving, so that " + noLoss,
	"outage":             dependencyCondition,
	"slow-dependency":    dependencyCondition,
	"pause":              "no container is restarted for so short a pause",
	"hang":               "traffic leaves the frozen pod, and its container is restarted",
	"startup":            "no container is killed before it is ready",
}

const noLoss = "no request is lost"

// PassesIf gives the condition for passing, as the user's flags have set it.
func (s htmlScenario) PassesIf() string {
	condition := passConditions[s.Name]
	countsLosses := strings.Contains(condition, noLoss)
	switch {
	case countsLosses && s.Jobs != nil:
		condition = strings.Replace(condition, noLoss, "no job is lost", 1)
	case countsLosses && s.part.Load == "" && s.Sent == 0:
		condition = strings.Replace(condition, noLoss, "no container exits with an error or has to be killed", 1)
	case countsLosses && s.tolerance() != "":
		condition = strings.Replace(condition, noLoss, "what is lost stays within --max-lost "+s.tolerance(), 1)
	}
	frozen := s.Name == "pause" || s.Name == "hang"
	if limit := s.Conditions.MaxLatency; limit > 0 && s.Sent > 0 && !frozen {
		condition += ". Besides, no request may take longer than " + timeline.Brief(limit)
	}
	return condition
}

func (s htmlScenario) tolerance() string {
	switch allowed := s.Conditions.MaxLost; {
	case allowed.Percent > 0:
		return fmt.Sprintf("%g%%", allowed.Percent)
	case allowed.Count > 0:
		return fmt.Sprint(allowed.Count)
	}
	return ""
}

// Excuses say why lost requests did not count against the scenario.
func (s htmlScenario) Excuses() (sentences []string) {
	if s.LostToFault > 0 {
		fault := "The missing or slow dependency"
		if s.Name == "pause" || s.Name == "hang" {
			fault = "The frozen pod"
		}
		sentences = append(sentences, fmt.Sprintf("%s cost %s. Drill caused that on purpose, "+
			"so it is counted and does not fail the scenario.", fault, text.Count(s.LostToFault, "request")))
	}
	others := s.Lost - s.LostToFault
	if !s.Passed || others == 0 {
		return sentences
	}
	why := "this scenario does not fail for what caused that"
	if s.Conditions.MaxLost != (diagnose.Tolerance{}) && s.Conditions.MaxLost.Allows(others, s.Sent) {
		why = "--max-lost " + s.tolerance() + " allows that"
	}
	return append(sentences, fmt.Sprintf("It passed with %s lost, since %s.", text.Count(others, "request"), why))
}

// LagUsed tells of the endpoint lag, where requests went through a Service.
func (s htmlScenario) LagUsed() string {
	lag := timeline.Brief(s.Conditions.EndpointLag)
	switch {
	case s.Sent == 0 || s.Conditions.Action == "":
		return ""
	case s.Conditions.Estimated:
		return "estimated at " + lag + " for this cluster"
	}
	return lag + ", for which a deleted or unready pod kept getting new traffic"
}

// CaveatsInFull say what each caveat of the verdict means.
func (p htmlPage) CaveatsInFull() (sentences []string) {
	caveats := caveatsOf(p.Scenarios)
	if slices.Contains(caveats, JobsNotCounted) {
		sentences = append(sentences, "Jobs were not counted: drill saw how a worker stops, and not whether it "+
			"loses work. Give the worker's job commands in evenkeel.yaml to have them counted.")
	}
	if slices.Contains(caveats, WithPlaceholders) {
		sentences = append(sentences, "With placeholders: drill made up values that the files only name, "+
			"so the application may act otherwise in production.")
	}
	return sentences
}

var failureWords = map[load.Failure]string{
	load.NoConnection: "no connection",
	load.Closed:       "closed before an answer",
	load.TimedOut:     "timed out",
	load.CutBody:      "answer cut short",
	load.BadStatus:    "bad status",
}

// figureMeanings explain what a traffic path assumes.
var figureMeanings = map[string]string{
	"drop-lag":        "the endpoint lag: how long a deleted or unready pod still gets new traffic",
	"add-lag":         "how long a ready pod waits for its first traffic",
	"gate":            "whether a readiness gate keeps a pod unready until it has traffic",
	"falls-back":      "whether terminating pods get the traffic while no pod is ready",
	"balances":        "what it picks a pod for",
	"pool-idle":       "how long it keeps an idle connection to a pod",
	"retries":         "how often it repeats a request at most",
	"retry-on":        "the failures after which it repeats a request",
	"retry-methods":   "the methods that it repeats although they were sent",
	"retry-pod":       "the pod that a repeat goes to",
	"connect-timeout": "how long it waits for a connection",
	"answer-timeout":  "how long it waits for an answer",
	"check":           "its own health check of each pod",
	"check-interval":  "the time between two checks",
	"check-timeout":   "how long a check may take",
	"check-failures":  "how many failed checks in a row take a pod out",
	"check-passes":    "how many passed checks in a row bring it back",
	"sidecar":         "the kind of the mesh's proxy in the pod",
	"sidecar-serves":  "how long after a deletion the sidecar takes new requests",
	"sidecar-lives":   "how long after a deletion the sidecar carries requests that it has begun",
}
