package diagnose

// The real scenarios. Their package imports this one, so an external test file fills them in.
var Rollout, Evict, Outage, Pause, Hang, Startup, BadRelease Scenario
