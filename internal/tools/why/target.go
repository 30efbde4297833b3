package why

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Target is an object's kind, such as Deployment, and its name.
type Target struct{ Kind, Name string }

func (t Target) String() string { return strings.ToLower(t.Kind) + "/" + t.Name }

var shortNames = map[string]string{
	"Pod": "po", "Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs",
	"Job": "job", "CronJob": "cj", "Service": "svc", "PodDisruptionBudget": "pdb", "Ingress": "ing",
	"Gateway": "gtw", "HTTPRoute": "httproute", "GRPCRoute": "grpcroute", "HorizontalPodAutoscaler": "hpa",
}

// ParseTarget reads KIND/NAME, with the kind spelt in any way that kubectl takes.
func ParseTarget(text string) (Target, error) {
	spelling, name, found := strings.Cut(text, "/")
	if !found {
		return Target{}, fmt.Errorf("%q names no kind; write KIND/NAME, as in pod/%[1]s or deployment/%[1]s", text)
	}
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return Target{}, fmt.Errorf("%q cannot be an object's name; `kubectl get %s` lists the names", name, spelling)
	}
	word, _, _ := strings.Cut(strings.ToLower(spelling), ".")
	if word == "budget" {
		word = "pdb"
	}
	if word == "autoscaler" {
		word = "hpa"
	}
	for kind, short := range shortNames {
		if long := strings.ToLower(kind); slices.Contains([]string{short, long, long + "s", long + "es"}, word) {
			return Target{kind, name}, nil
		}
	}
	return Target{},
		fmt.Errorf("cannot explain a %q; ask about a pod, deployment, statefulset, daemonset, replicaset, job, "+
			"cronjob, service, ingress, gateway, httproute, grpcroute, hpa or pdb", spelling)
}
