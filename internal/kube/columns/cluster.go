package columns

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func init() {
	type namespace = *corev1.Namespace
	define(text("Status", func(n namespace) corev1.NamespacePhase { return n.Status.Phase }), age[namespace]())

	type node = *corev1.Node
	define(
		text("Status", nodeStatus),
		text("Roles", nodeRoles),
		age[node](),
		text("Version", func(n node) string { return n.Status.NodeInfo.KubeletVersion }),
		nodeAddress("Internal-IP", corev1.NodeInternalIP),
		nodeAddress("External-IP", corev1.NodeExternalIP),
		text("OS-Image", func(n node) string { return cmp.Or(n.Status.NodeInfo.OSImage, "<unknown>") }).wide(),
		text("Kernel-Version",
			func(n node) string { return cmp.Or(n.Status.NodeInfo.KernelVersion, "<unknown>") }).wide(),
		text("Container-Runtime",
			func(n node) string { return cmp.Or(n.Status.NodeInfo.ContainerRuntimeVersion, "<unknown>") }).wide(),
	)

	type event = *corev1.Event
	defineAll(
		text("Last Seen", func(e event) string {
			if e.Series != nil {
				return since(e.Series.LastObservedTime.Time)
			}
			return since(cmp.Or(e.LastTimestamp.Time, e.FirstTimestamp.Time, e.EventTime.Time))
		}),
		text("Type", func(e event) string { return e.Type }),
		text("Reason", func(e event) string { return e.Reason }),
		text("Object", func(e event) string {
			return strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name
		}),
		text("Subobject", func(e event) string { return e.InvolvedObject.FieldPath }).wide(),
		text("Source", func(e event) string {
			return strings.TrimSuffix(cmp.Or(e.Source.Component, e.ReportingController)+", "+
				cmp.Or(e.Source.Host, e.ReportingInstance), ", ")
		}).wide(),
		text("Message", func(e event) string { return strings.TrimSpace(e.Message) }),
		text("First Seen",
			func(e event) string { return since(cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time)) }).wide(),
		number("Count", func(e event) int32 {
			return max(e.Count, ptr.Deref(e.Series, corev1.EventSeries{}).Count, 1)
		}).wide(),
		name[event]().wide(),
	)

	type configMap = *corev1.ConfigMap
	define(number("Data", func(c configMap) int { return len(c.Data) + len(c.BinaryData) }), age[configMap]())

	type secret = *corev1.Secret
	define(text("Type", func(s secret) corev1.SecretType { return s.Type }),
		number("Data", func(s secret) int { return len(s.Data) }), age[secret]())

	type account = *corev1.ServiceAccount
	define(number("Secrets", func(a account) int { return len(a.Secrets) }), age[account]())

	defineBinding(func(b *rbacv1.RoleBinding) (rbacv1.RoleRef, []rbacv1.Subject) { return b.RoleRef, b.Subjects })
	defineBinding(func(b *rbacv1.ClusterRoleBinding) (rbacv1.RoleRef, []rbacv1.Subject) {
		return b.RoleRef, b.Subjects
	})

	type lease = *coordinationv1.Lease
	define(text("Holder", func(l lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }), age[lease]())

	type runtimeClass = *nodev1.RuntimeClass
	define(text("Handler", func(c runtimeClass) string { return c.Handler }), age[runtimeClass]())

	type priorityClass = *schedulingv1.PriorityClass
	define(
		number("Value", func(c priorityClass) int32 { return c.Value }),
		flag("Global-Default", func(c priorityClass) bool { return c.GlobalDefault }),
		age[priorityClass](),
		text("PreemptionPolicy", func(c priorityClass) corev1.PreemptionPolicy {
			return ptr.Deref(c.PreemptionPolicy, "")
		}),
	)

	type mutating = *admissionv1.MutatingWebhookConfiguration
	define(number("Webhooks", func(c mutating) int { return len(c.Webhooks) }), age[mutating]())

	type validating = *admissionv1.ValidatingWebhookConfiguration
	define(number("Webhooks", func(c validating) int { return len(c.Webhooks) }), age[validating]())
}

func nodeStatus(node *corev1.Node) string {
	status := "Unknown"
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status = "NotReady"
			if condition.Status == corev1.ConditionTrue {
				status = "Ready"
			}
		}
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeRoles(node *corev1.Node) string {
	return cmp.Or(joined(slices.Sorted(maps.Keys(node.Labels)), func(label string) string {
		if role, ok := strings.CutPrefix(label, "node-role.kubernetes.io/"); ok {
			return role
		}
		return ""
	}), none)
}

func nodeAddress(title string, addressType corev1.NodeAddressType) column[*corev1.Node] {
	return text(title, func(node *corev1.Node) string {
		for _, address := range node.Status.Addresses {
			if address.Type == addressType {
				return address.Address
			}
		}
		return none
	}).wide()
}

func defineBinding[T kube.Object](parts func(T) (rbacv1.RoleRef, []rbacv1.Subject)) {
	subjects := func(title, kind string) column[T] {
		return text(title, func(binding T) string {
			_, all := parts(binding)
			var names []string
			for _, subject := range all {
				if subject.Kind == kind {
					names = append(names, strings.TrimPrefix(subject.Namespace+"/"+subject.Name, "/"))
				}
			}
			return strings.Join(names, ", ")
		}).wide()
	}
	define(
		text("Role", func(binding T) string {
			role, _ := parts(binding)
			return role.Kind + "/" + role.Name
		}),
		age[T](),
		subjects("Users", rbacv1.UserKind), subjects("Groups", rbacv1.GroupKind),
		subjects("ServiceAccounts", rbacv1.ServiceAccountKind),
	)
}
