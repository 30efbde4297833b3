// Package role tells from a manifest what a workload is for, and so which advice would harm it.
package role

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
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

// StoreNamed returns "" unless one of the words is exactly a store's: mongo-express is an application.
func StoreNamed(words ...string) string {
	for _, s := range stores {
		if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(s.words, word) }) {
			return s.name
		}
	}
	return ""
}

// StoreRunBy names the store that a container runs, or returns "".
// It goes by a container's program and its image.
func StoreRunBy(c *corev1.Container) string {
	image, _, _ := strings.Cut(c.Image, "@")
	image, _, _ = strings.Cut(path.Base(image), ":")
	if len(c.Command) == 0 {
		return StoreNamed(image)
	}
	program := path.Base(c.Command[0])
	// A store's image is also used for its client, in a script that does something else.
	if strings.HasSuffix(program, "sh") && len(c.Ports) > 0 {
		return StoreNamed(program, image)
	}
	return StoreNamed(program)
}

// storeAt goes by a port's names, such as tcp-redis, and then by its numbers.
func storeAt(names []string, numbers ...int32) string {
	for _, name := range names {
		if kube.GuessProtocol(name) != "" {
			return ""
		}
		if found := StoreNamed(strings.TrimPrefix(strings.ToLower(name), "tcp-")); found != "" {
			return found
		}
	}
	return StoreOnPort(numbers...)
}

// StoreOnPort names the store whose usual port is among the numbers, or returns "".
func StoreOnPort(numbers ...int32) string {
	for _, s := range stores {
		if slices.ContainsFunc(numbers, func(number int32) bool { return slices.Contains(s.ports, number) }) {
			return s.name
		}
	}
	return ""
}

// PortNames lists what the manifests call a Service's port, the most telling first.
func PortNames(port corev1.ServicePort) []string {
	return []string{ptr.Deref(port.AppProtocol, ""), port.Name, port.TargetPort.StrVal}
}

// StoreBehind names the store that serves a Service's port, or returns "". The port leads to a container's port
// of that number, and routed says that an Ingress or a route leads to it.
func StoreBehind(spec *corev1.PodSpec, container string, port corev1.ServicePort, number int32, routed bool) string {
	for c := range kube.Containers(spec) {
		if c.Name != container {
			continue
		}
		// Where no container declares the port, the first is only a guess.
		declared := slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == number })
		serves := declared || len(spec.Containers) == 1
		if found := StoreRunBy(c); found != "" && serves {
			return found
		}
		if routed || probesWithHTTP(c, port.TargetPort, intstr.FromInt32(number)) {
			return ""
		}
	}
	return storeAt(PortNames(port), port.Port, number)
}

func probesWithHTTP(c *corev1.Container, ports ...intstr.IntOrString) bool {
	probes := []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe}
	return slices.ContainsFunc(probes, func(probe *corev1.Probe) bool {
		return probe != nil && probe.HTTPGet != nil && slices.Contains(ports, probe.HTTPGet.Port)
	})
}
