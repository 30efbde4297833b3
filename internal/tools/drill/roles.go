package drill

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// store is a database, cache or broker, by the signs that manifests give of it.
type store struct {
	name string
	// words name its port, its image or its program.
	words []string
	// ports are those that nothing else is likely to use.
	ports []int32
}

var stores = []store{
	{"Redis", []string{"redis", "redis-server", "redis-sentinel", "redis-stack-server"}, []int32{6379, 26379}},
	{"Valkey", []string{"valkey", "valkey-server"}, nil},
	{"KeyDB", []string{"keydb", "keydb-server"}, nil},
	{"Memcached", []string{"memcached", "memcache"}, []int32{11211}},
	{"PostgreSQL", []string{"postgres", "postgresql", "pgsql", "postgis", "timescaledb", "pgvector"}, []int32{5432}},
	{"PgBouncer", []string{"pgbouncer"}, []int32{6432}},
	{"MySQL", []string{"mysql", "mysqld", "mysql-server"}, []int32{3306}},
	{"MariaDB", []string{"mariadb", "mariadbd"}, nil},
	{"SQL Server", []string{"mssql", "sqlservr"}, []int32{1433}},
	{"CockroachDB", []string{"cockroach"}, []int32{26257}},
	{"MongoDB", []string{"mongo", "mongod", "mongodb"}, []int32{27017}},
	{"Cassandra", []string{"cassandra", "cql", "scylla"}, []int32{9042}},
	{"ClickHouse", []string{"clickhouse", "clickhouse-server"}, nil},
	{"Elasticsearch", []string{"elasticsearch"}, nil},
	{"OpenSearch", []string{"opensearch"}, nil},
	{"MinIO", []string{"minio"}, nil},
	{"etcd", []string{"etcd"}, []int32{2379}},
	{"ZooKeeper", []string{"zookeeper", "cp-zookeeper"}, []int32{2181}},
	{"RabbitMQ", []string{"rabbitmq", "rabbitmq-server", "amqp", "amqps"}, []int32{5672}},
	{"Kafka", []string{"kafka", "cp-kafka", "kafka-server-start.sh", "redpanda"}, nil},
	{"NATS", []string{"nats", "nats-server"}, []int32{4222}},
}

// storeNamed returns "" unless one of the words is exactly a store's: mongo-express is an application.
func storeNamed(words ...string) string {
	for _, s := range stores {
		if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(s.words, word) }) {
			return s.name
		}
	}
	return ""
}

// storeRunBy goes by a container's program and its image.
func storeRunBy(c *corev1.Container) string {
	image, _, _ := strings.Cut(c.Image, "@")
	image, _, _ = strings.Cut(path.Base(image), ":")
	if len(c.Command) == 0 {
		return storeNamed(image)
	}
	program := path.Base(c.Command[0])
	// A store's image is also used for its client, in a script that does something else.
	if strings.HasSuffix(program, "sh") && len(c.Ports) > 0 {
		return storeNamed(program, image)
	}
	return storeNamed(program)
}

// storeAt goes by a port's names, such as tcp-redis, and then by its numbers.
func storeAt(names []string, numbers ...int32) string {
	for _, name := range names {
		if kube.GuessProtocol(name) != "" {
			return ""
		}
		if found := storeNamed(strings.TrimPrefix(strings.ToLower(name), "tcp-")); found != "" {
			return found
		}
	}
	for _, s := range stores {
		if slices.ContainsFunc(numbers, func(number int32) bool { return slices.Contains(s.ports, number) }) {
			return s.name
		}
	}
	return ""
}

// names lists what the manifests call a port, the most telling first.
func (e *endpoint) names() []string {
	return []string{ptr.Deref(e.port.AppProtocol, ""), e.port.Name, e.port.TargetPort.StrVal}
}

func (e *endpoint) isNamedHTTP() bool {
	return slices.ContainsFunc(e.names(), func(name string) bool { return kube.GuessProtocol(name) != "" })
}

// storeBehind names the store that serves a port, or returns "".
func (e *endpoint) storeBehind(spec *corev1.PodSpec) string {
	_, number := servedBy(spec, e.port.TargetPort)
	for c := range kube.Containers(spec) {
		if c.Name != e.container {
			continue
		}
		// Where no container declares the port, the first is only a guess.
		declared := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == number })
		serves := declared || len(spec.Containers) == 1
		if found := storeRunBy(c); found != "" && serves {
			return found
		}
		if e.entersFromOutside() || probesWithHTTP(c, e.port.TargetPort, intstr.FromInt32(number)) {
			return ""
		}
	}
	return storeAt(e.names(), e.port.Port, number)
}

func probesWithHTTP(c *corev1.Container, ports ...intstr.IntOrString) bool {
	probes := []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe}
	return slices.ContainsFunc(probes, func(probe *corev1.Probe) bool {
		return probe != nil && probe.HTTPGet != nil && slices.Contains(ports, probe.HTTPGet.Port)
	})
}

// isForMetrics goes by the port's name, and by the Service's only as a suffix: metrics-api serves its users.
func (e *endpoint) isForMetrics() bool {
	if e.entersFromOutside() {
		return false
	}
	namesMetrics := func(name string) bool {
		return slices.ContainsFunc(strings.Split(name, "-"), func(word string) bool {
			return slices.Contains([]string{"metrics", "prometheus", "prom", "exporter"}, word)
		})
	}
	return slices.ContainsFunc(e.names(), namesMetrics) || strings.HasSuffix(e.service.Name, "-metrics")
}

// describesLoad reports whether the user has said what to send, or where.
func (o Options) describesLoad() bool {
	request := o.Plan.Path != "" || o.Plan.Protocol != "" || len(o.Plan.Requests) > 0 || o.OwnLoad
	details := o.Plan.Method != "" || len(o.Plan.Header)+len(o.Plan.Body) > 0
	place := o.Service != "" || o.Port != "" || o.Target.Kind == workload.Service || o.URL != nil
	return request || details || place || o.Via == ViaIngress
}

// takesLoad is false for a store and for metrics, unless the options ask for a load that suits them.
func (e *endpoint) takesLoad(options Options) bool {
	switch {
	case e.store == "":
		return !e.isForMetrics() || options.describesLoad()
	case options.Plan.Protocol == load.TCP, options.URL != nil:
		return true
	case options.Plan.Protocol != "" && options.Port != "":
		return true // the signs were misread
	default:
		return e.isNamedHTTP() && !e.isForMetrics() && options.describesLoad()
	}
}

// storeOf names the store that a workload is, or returns "". An application with a cache beside it is none.
func (all inventory) storeOf(w *workload.Workload) string {
	ports := all.portsOf(w, true)
	if slices.ContainsFunc(ports, func(e endpoint) bool { return e.takesLoad(Options{}) }) {
		return ""
	}
	for _, e := range ports {
		if e.store != "" {
			return e.store
		}
	}
	return storeRunBy(&w.Template.Spec.Containers[0])
}

// whyNoLoad words the note on a workload that is drilled without load.
func (all inventory) whyNoLoad(w *workload.Workload, options Options) string {
	found := all.storeOf(w)
	switch {
	case options.NoLoad:
		return "No load was asked for " + w.String()
	case len(all.portsOf(w, false)) == 0:
		return "No Service with an address leads to " + w.String()
	case found != "":
		return w.String() + " is a store (" + found + "), which takes load only with --protocol"
	default:
		return w.String() + " serves only metrics, which take load only with --port"
	}
}
