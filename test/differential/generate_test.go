package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// object is decoded JSON, since the cases must be free to break every rule of the Go types.
type object = map[string]any

var (
	oddNumbers = []any{-1, 0, 1, 2, 21, 101, 512, 65536}
	oddTexts   = []any{"", "x", "Not_Valid", "8080", "a.b", "/abs", "../up", strings.Repeat("a", 64)}
	amounts    = []any{-1, 0, 1, 5, "0%", "50%", "150%", "1", "half"}
	ports      = []any{0, 80, 65536, "http", "8080", "HTTP"}
	quantities = []any{"0", "-1", "1", "1500m", "2Gi", "1n"}
	// valuesFor holds the values worth trying in fields of some names.
	valuesFor = map[string][]any{
		"maxSurge": amounts, "maxUnavailable": amounts, "minAvailable": amounts, "targetPort": ports,
		"cpu":                quantities,
		"memory":             quantities,
		"storage":            quantities,
		"sizeLimit":          quantities,
		"divisor":            quantities,
		"example.com/widget": quantities,
		"restartPolicy":      {"Always", "OnFailure", "Never", "never"},
		"protocol":           {"TCP", "UDP", "SCTP", "tcp"},
		"operator":           {"In", "Exists", "Equal", "Gt", "Like"},
		"effect":             {"NoSchedule", "NoExecute", "Never"},
		"dnsPolicy":          {"Default", "None", "ClusterFirst", "Last"},
		"image":              {"", "app", "app:latest", "app:2", "host:5000/app", " app", "APP"},
		"fieldPath": {
			"metadata.name", "metadata.labels", "metadata.labels['app']", "status.phase", "spec.nodeName", "spec.other",
		},
		"sessionAffinity":       {"None", "ClientIP", "Cookie"},
		"clusterIP":             {"None", ""},
		"externalTrafficPolicy": {"Local", "Cluster", "Near"},
		"Service.type":          {"ClusterIP", "NodePort", "LoadBalancer", "ExternalName", "Other"},
		"Deployment.type":       {"Recreate", "RollingUpdate", "Other"},
	}
	// grafts are fields to add to a mapping that has the key they are listed under.
	grafts = map[string][]object{
		"exec":    {{"tcpSocket": object{"port": 80}}},
		"httpGet": {{"exec": object{"command": []any{"x"}}}, {"terminationGracePeriodSeconds": 5}},
		"image": {
			{"livenessProbe": object{"tcpSocket": object{"port": 80}}},
			{"restartPolicy": "Always"},
			{"restartPolicy": "Never"},
			{"lifecycle": object{}},
		},
		"containers": {
			{"activeDeadlineSeconds": 10},
			{"hostNetwork": true},
			{"hostPID": true, "shareProcessNamespace": true},
			{"nodeName": "one"},
		},
		"emptyDir":       {{"secret": object{"secretName": "x"}}},
		"valueFrom":      {{"value": "text"}},
		"minAvailable":   {{"maxUnavailable": 1}},
		"maxUnavailable": {{"minAvailable": 1}},
		"type":           {{"rollingUpdate": object{}}},
	}
)

// slot is a place in a decoded object.
type slot struct {
	path, key string
	value     any
	set       func(any)
	remove    func()
}

func slotsOf(value any, path, key string, set func(any)) []slot {
	var slots []slot
	switch value := value.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if path == "" && name != "spec" && name != "metadata" {
				continue
			}
			inner := slot{
				path + "." + name, name, value[name], func(v any) { value[name] = v }, func() { delete(value, name) },
			}
			slots = append(append(slots, inner), slotsOf(inner.value, inner.path, name, inner.set)...)
		}
	case []any:
		for i := range value {
			inner := slot{
				fmt.Sprintf("%s[%d]", path, i), key, value[i], func(v any) { value[i] = v }, func() {
					set(slices.Delete(value, i, i+1))
				},
			}
			slots = append(append(slots, inner), slotsOf(inner.value, inner.path, key, inner.set)...)
		}
	}
	return slots
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// generate makes case number n from a seed object, and says what it changed.
func generate(seeds [][]byte, n int) (obj object, changes []string, err error) {
	if err := json.Unmarshal(seeds[n%len(seeds)], &obj); err != nil || n < len(seeds) {
		return obj, nil, err
	}
	random := rand.New(rand.NewPCG(uint64(n), 1))
	for range 1 + random.IntN(3) {
		if slots := slotsOf(obj, "", "", nil); len(slots) > 0 {
			changes = append(changes, change(random, obj["kind"].(string), pick(random, slots)))
		}
	}
	return obj, changes, nil
}

func change(random *rand.Rand, kind string, at slot) string {
	var replacement any
	switch value := at.value.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if options := grafts[key]; options != nil && random.IntN(2) == 0 {
				graft := pick(random, options)
				encoded, _ := json.Marshal(graft) // a copy, since later changes may reach into it
				_ = json.Unmarshal(encoded, &value)
				return fmt.Sprintf("%s += %s", at.path, encoded)
			}
		}
	case []any:
		if len(value) > 0 {
			replacement = append(value, pick(random, value))
		}
	case bool:
		replacement = !value
	case string:
		replacement = pick(random, oddTexts)
	default:
		replacement = pick(random, oddNumbers)
	}
	if known := slices.Concat(valuesFor[at.key], valuesFor[kind+"."+at.key]); known != nil && replacement != nil {
		replacement = pick(random, known)
	}
	if replacement == nil || random.IntN(3) == 0 {
		at.remove()
		return at.path + " removed"
	}
	at.set(replacement)
	return fmt.Sprintf("%s = %.80q", at.path, fmt.Sprint(replacement))
}
