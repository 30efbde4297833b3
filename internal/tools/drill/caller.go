package drill

// turnToDependency keeps the load on the target, and makes the dependency the workload that is disrupted and watched.
func (d *Drill) turnToDependency(all inventory) {
	ports := all.portsOf(d.dependency, false)
	sortLikeliestFirst(ports, Options{})
	mustLose := d.dependency.Replicas < 2 || all.storeOf(d.dependency) != ""
	switch {
	case d.endpoint == nil:
		d.whyNoCaller = d.target.String() + " takes no load"
	case len(ports) == 0:
		d.whyNoCaller = "no Service with an address leads to " + d.dependency.String() + ", so its calls cannot be seen"
	case d.options.onlyIfReplicated && mustLose:
		d.whyNoCaller = d.dependency.String() + " is a store or has one replica; name the scenario to run it anyway"
	default:
		d.caller, d.target, d.endpoint = d.target, d.dependency, &ports[0]
	}
}
