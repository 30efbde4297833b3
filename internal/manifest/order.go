package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// applyFirst lists kinds that others depend on, in the order to apply them in.
var applyFirst = []string{
	"Namespace", "CustomResourceDefinition",
	"PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "NetworkPolicy", "ResourceQuota", "LimitRange",
	"ServiceAccount", "Secret", "ConfigMap", "PersistentVolume", "PersistentVolumeClaim",
	"ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding", "PodDisruptionBudget", "Service",
	"GatewayClass", "ReferenceGrant", "Gateway",
}

type stage int

const (
	foundations stage = iota // namespaces and definitions, which even hooks need
	preInstall
	install
	postInstall
)

func (d *Document) stage() stage {
	switch {
	case d.Hook != nil && d.Hook.Post:
		return postInstall
	case d.Hook != nil:
		return preInstall
	case d.kindRank() <= slices.Index(applyFirst, "CustomResourceDefinition"):
		return foundations
	}
	return install
}

func (d *Document) kindRank() int {
	gvk := d.Object.GetObjectKind().GroupVersionKind()
	if rank := slices.Index(applyFirst, gvk.Kind); rank >= 0 && kube.KindFor(gvk.GroupKind()) != nil {
		return rank
	}
	return len(applyFirst)
}

// order sorts the documents for applying, and leaves out the hooks that Helm would not run.
func (r *reader) order() {
	var documents []Document
	for _, doc := range r.set.Documents {
		documents = append(documents, r.runsOf(doc)...)
	}
	slices.SortStableFunc(documents, func(a, b Document) int {
		if byStage := cmp.Compare(a.stage(), b.stage()); byStage != 0 || a.Hook == nil {
			return cmp.Or(byStage, cmp.Compare(a.kindRank(), b.kindRank()))
		}
		return cmp.Or(cmp.Compare(a.Hook.Weight, b.Hook.Weight),
			cmp.Compare(a.kindRank(), b.kindRank()), cmp.Compare(a.Object.GetName(), b.Object.GetName()))
	})
	r.set.Documents = documents
}

// runsOf returns doc once for each time that Helm would apply it.
func (r *reader) runsOf(doc Document) []Document {
	annotations := doc.Object.GetAnnotations()
	events := commaList(annotations["helm.sh/hook"])
	if len(events) == 0 {
		return []Document{doc}
	}
	policies := commaList(annotations["helm.sh/hook-delete-policy"])
	weight, _ := strconv.Atoi(strings.TrimSpace(annotations["helm.sh/hook-weight"])) // 0 if malformed, as in Helm
	pre, post := "pre-"+string(r.operation), "post-"+string(r.operation)
	var runs []Document
	for _, event := range []string{pre, post} {
		if slices.Contains(events, event) {
			doc.Hook = &Hook{
				Post:            event == post,
				Weight:          weight,
				DeleteBefore:    len(policies) == 0 || slices.Contains(policies, "before-hook-creation"),
				DeleteOnSuccess: slices.Contains(policies, "hook-succeeded"),
				DeleteOnFailure: slices.Contains(policies, "hook-failed"),
			}
			runs = append(runs, doc)
		}
	}
	if len(runs) == 0 {
		operation := map[Operation]string{Install: "an installation", Upgrade: "an upgrade", Rollback: "a rollback"}
		r.warn(doc.problem("", fmt.Sprintf("skipped: a Helm %s hook, which %s does not run",
			strings.Join(events, ", "), operation[r.operation])))
	}
	return runs
}

func commaList(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

func (r *reader) warnOfRepeats() {
	type identity struct{ group, namespace, name string }
	latest := map[identity]*Document{}
	for i := range r.set.Documents {
		doc := &r.set.Documents[i]
		if doc.Hook != nil || doc.Object.GetName() == "" {
			continue
		}
		id := identity{doc.Object.GetObjectKind().GroupVersionKind().Group, doc.Namespace(), doc.Name()}
		if earlier := latest[id]; earlier != nil {
			r.warn(doc.problem("", RepeatWarning+" "+earlier.Place()))
		}
		latest[id] = doc
	}
}

// RepeatWarning is part of the warning about an object that the files define twice.
const RepeatWarning = "replaces the object of the same name at"
