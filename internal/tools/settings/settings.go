// Package settings reads evenkeel.yaml, which tells drill and lint what to check and how, and writes a first one.
//
// The types in this file are the format. The reader and the JSON Schema both follow their tags: key is the
// name in the file, with ",required" if it must be there, and doc is its description.
package settings

// FileName is the file that drill and lint look for in the working directory.
const FileName = "evenkeel.yaml"

// Settings is what a settings file holds.
type Settings struct {
	Manifests   []filePath `key:"manifests" doc:"Manifests, kustomizations or Helm charts, as for -f."`
	Values      []filePath `key:"values" doc:"Values files for the chart. drill --write edits the last."`
	Set         []string   `key:"set" doc:"Values for the chart, each as Helm's KEY=VALUE."`
	ReleaseName string     `key:"releaseName" doc:"The name of the chart's release."`
	Namespace   string     `key:"namespace" doc:"The namespace of the workloads, and of the chart's release."`
	From        string     `key:"from" doc:"The path or git revision of the release to upgrade from."`
	Images      []filePath `key:"images" doc:"Archives of the images to run, as docker save writes them."`
	Runtime     runtime    `key:"runtime" doc:"oci runs images, and process runs programs of this host."`
	Nodes       nodeCount  `key:"nodes" doc:"The number of logical nodes."`
	Conditions

	Workloads map[workloadName]Workload `key:"workloads" doc:"What is particular to each workload, by KIND/NAME."`
	StandIns  []StandIn                 `key:"standIns" doc:"What replaces the services outside the cluster."`
	Lint      Lint                      `key:"lint" doc:"How lint grades what it finds."`
}

// Conditions may be given for all workloads, and for each.
type Conditions struct {
	Scenarios  []scenarioName        `key:"scenarios" doc:"The scenarios to run. The default is rollout and evict."`
	Behind     []pathName            `key:"behind" doc:"The proxies or load balancers that production has."`
	Assume     map[figureName]string `key:"assume" doc:"Figures of that path, such as drop-lag: 45s."`
	Rate       rate                  `key:"rate" doc:"Requests a second."`
	Timeout    duration              `key:"timeout" doc:"A request with no whole answer in this time is lost."`
	MaxLost    *tolerance            `key:"maxLost" doc:"How many lost requests still pass: a count, or 0.1%."`
	MaxLatency duration              `key:"maxLatency" doc:"A request that takes longer fails the drill."`
	Wait       duration              `key:"wait" doc:"How long to wait for a workload that makes no progress."`
}

// Workload is what is particular to one workload.
type Workload struct {
	Requests     []Request      `key:"requests" doc:"The mix of requests to send."`
	Service      string         `key:"service" doc:"The Service to send them through, if there are several."`
	Port         port           `key:"port" doc:"That Service's port, by name or number."`
	Protocol     protocol       `key:"protocol" doc:"What the port speaks, if the Service does not say."`
	Load         *bool          `key:"load" doc:"With false, no requests are sent, even if it has a Service."`
	Dependencies []workloadName `key:"dependencies" doc:"Workloads to roll while this one is under load."`
	Jobs         *Jobs          `key:"jobs" doc:"How to give a worker jobs, and learn what became of them."`
	Skip         reason         `key:"skip" doc:"Why this workload is not drilled."`
	Conditions
}

// Request is one kind of request in a workload's load.
type Request struct {
	Method   method                     `key:"method" doc:"The default is GET, or POST with a body."`
	Path     requestPath                `key:"path" doc:"The path, or the gRPC method. A query may have ${VAR}."`
	Headers  map[headerName]headerValue `key:"headers" doc:"Headers by name. A value may have ${VAR}."`
	Body     template                   `key:"body" doc:"The text to send. It may have ${VAR}."`
	BodyFile filePath                   `key:"bodyFile" doc:"A file to send as it is, in place of body."`
	Weight   weight                     `key:"weight" doc:"Its share of the load. The default is 1."`
	Expect   statuses                   `key:"expect" doc:"The statuses of a good answer. The default is 200-399."`
}

// Jobs says how to count a worker's jobs.
type Jobs struct {
	Enqueue          []string     `key:"enqueue,required" doc:"The command that adds the job $(JOB_ID)."`
	Done             []string     `key:"done,required" doc:"The command that prints a line for each id done."`
	Waiting          []string     `key:"waiting" doc:"The command that prints the ids that the queue still holds."`
	In               workloadName `key:"in" doc:"Whose pod runs the commands. The default is one like the worker's."`
	Container        string       `key:"container" doc:"The container that runs them. The default is the first."`
	Redelivery       duration     `key:"redelivery" doc:"How long the queue may take to hand out a job again."`
	ForbidDuplicates bool         `key:"forbidDuplicates" doc:"With true, a job that is done twice fails the drill."`
}

// StandIn replaces something that runs outside the cluster in production.
type StandIn struct {
	Manifests []filePath `key:"manifests,required" doc:"What to start before anything else."`
	Service   string     `key:"service" doc:"The Service that answers to the hosts, if there are several."`
	Hosts     []hostName `key:"hosts" doc:"The host names that production uses."`
}

// Lint says how lint grades what it finds.
type Lint struct {
	FailOn     threshold           `key:"failOn" doc:"A finding this grave or graver fails. The default is error."`
	Severities map[ruleID]severity `key:"severities" doc:"A severity for a rule, in place of its own."`
	Waivers    []Waiver            `key:"waivers" doc:"Findings that are accepted, each with its reason."`
	Baseline   filePath            `key:"baseline" doc:"The file of known findings, which do not fail."`
}

// Waiver accepts the findings of one rule.
type Waiver struct {
	ID     ruleID `key:"id,required" doc:"The rule."`
	Object string `key:"object" doc:"The object, as KIND/NAME. The default is every object."`
	Reason reason `key:"reason,required" doc:"Why the finding is accepted."`
}
