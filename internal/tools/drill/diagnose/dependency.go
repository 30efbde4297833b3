package diagnose

// UnreadyAnswer is what a pod did with the load's requests, sent straight to it,
// while a dependency's fault left no pod ready.
type UnreadyAnswer int

// The outcomes.
const (
	SomeReady UnreadyAnswer = iota // there was no need to ask
	UnreadyNotAsked
	UnreadyAnswers
	UnreadyFails
)

// examineUnready says whether readiness was right to empty the Service.
func (e *examination) examineUnready() {
	switch e.Unready {
	case SomeReady:
	case UnreadyAnswers:
		e.add(&instance{id: NoReadyPods, always: true, remedy: sharedReadinessRemedy,
			text: "readiness took every pod out of the Service after " + e.Scenario.Began})
		e.note("An unready pod still answered the drilled request when it was asked directly, " +
			"so that request does not need the dependency.")
	case UnreadyFails:
		e.note("An unready pod could not answer the drilled request when it was asked directly, so emptying " +
			"the Service cost that request nothing. Drill a --path that does not need the dependency, if there is one.")
	case UnreadyNotAsked:
		e.Doubts = append(e.Doubts, "readiness emptied the Service, and whether the drilled request needs the "+
			"dependency cannot be told, since no pod could be asked directly; drill with -f and --via service")
	}
}
