package support

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
)

// IgnoredAnnotation ends the warning about an annotation that is meant for another Ingress controller.
const IgnoredAnnotation = "is ignored by evenkeel's Ingress"

var (
	// honouredIngressAnnotations are those besides package nginx's.
	honouredIngressAnnotations = append([]string{kube.IngressClassAnnotation}, acme.Annotations...)
	// An annotation whose key contains one of controllerWords is meant for an ingress controller.
	controllerWords = []string{
		"ingress", "nginx.org/", "nginx.com/", "f5.com/", "haproxy.", "traefik.", "konghq.com", "projectcontour.io/",
		"apisix.apache.org/", "zalando.org/skipper-", "cloud.google.com/backend-config", "ngrok.com/", "higress.io/",
		"bunkerweb.io/", "getambassador.io/", "tyk.io/", "cert-manager.io/", "kubernetes.io/tls-acme",
	}
)

func isForIngressController(key string) bool {
	key = strings.ToLower(key)
	if prefix, name, found := strings.Cut(key, "/"); found && mangledPrefix.MatchString(prefix) {
		if len(rulesMeant(name)) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(controllerWords, func(word string) bool { return strings.Contains(key, word) })
}

// mangledPrefix matches what is left of ingress-nginx's prefix when a part of it is missing or mistyped.
var mangledPrefix = regexp.MustCompile(`nginx|(kubernetes|k8s)\.io$`)

func ingressWarnings(ingress *networkingv1.Ingress) (warnings []string) {
	explained := slices.Concat(honouredIngressAnnotations, HTTPSOnlyAnnotations(ingress))
	for _, rule := range IngressAccessRules(ingress) {
		closed := "`evenkeel up` answers 503 on this Ingress's paths"
		if rule.WholeHost {
			closed = "`evenkeel up` answers 503 on every path of this Ingress's hosts"
		}
		warnings = append(warnings, rule.warning(ingress, closed))
		explained = append(explained, rule.Annotation)
	}
	settings := nginx.Read(ingress.Annotations)
	for _, fault := range settings.Faults {
		if !fault.Closes {
			warnings = append(warnings,
				fmt.Sprintf("metadata.annotations[%s]: %s, so it is ignored", fault.Annotation, fault.Message))
		}
	}
	for _, name := range []string{"allowlist-source-range", "whitelist-source-range", "auth-url", "auth-type"} {
		value, present := ingress.Annotations[nginx.Prefix+name]
		if present && strings.TrimSpace(value) == "" { // as when a chart's value is not set
			warnings = append(warnings,
				fmt.Sprintf("metadata.annotations[%s%s]: is empty, so it keeps nobody out", nginx.Prefix, name))
		}
	}
	if settings.Access.Restricts() && IgnoresAccessRules(ingress) {
		warnings = append(warnings, fmt.Sprintf("metadata.annotations[%s]: everyone is let in; "+
			"remove it to have this Ingress's access rules enforced", IgnoreAccessRules))
	}
	for _, key := range slices.Sorted(maps.Keys(ingress.Annotations)) {
		if isForIngressController(key) && !nginx.Knows(key) && !slices.Contains(explained, key) {
			warnings = append(warnings, fmt.Sprintf("metadata.annotations[%s]: %s", key, IgnoredAnnotation))
		}
	}
	return warnings
}

func serviceWarnings(service *corev1.Service) (warnings []string) {
	for _, rule := range IngressAccessRules(service) {
		warnings = append(warnings,
			rule.warning(service, "`evenkeel up` answers 503 on the Ingress paths that lead to this Service"))
	}
	for _, rule := range LoadBalancerAccessRules(service) {
		warnings = append(warnings, rule.warning(service, "other machines cannot reach this Service"))
	}
	return warnings
}

// ProblemsAnnotation is where the server lists, as JSON, what keeps an Ingress from being served as written.
// Unlike an event, it lasts as long as the problem does.
const ProblemsAnnotation = "evenkeel/problems"

// The reasons of the problems that ProblemsAnnotation lists. Events have the same ones.
const (
	AccessRuleNotEnforced = "AccessRuleNotEnforced"
	PathUnusable          = "PathUnusable"
	ClassNotServed        = "ClassNotServed"
	CertificateUnusable   = "CertificateUnusable"
	CertificateMismatch   = "CertificateMismatch"
)

// ProblemReasons lists them.
var ProblemReasons = []string{
	AccessRuleNotEnforced, PathUnusable, ClassNotServed, CertificateUnusable, CertificateMismatch,
}

// Problem is one entry of ProblemsAnnotation.
type Problem struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ProblemsOf reads ProblemsAnnotation.
func ProblemsOf(ingress *networkingv1.Ingress) []Problem {
	var problems []Problem
	if json.Unmarshal([]byte(ingress.Annotations[ProblemsAnnotation]), &problems) != nil {
		return nil
	}
	return problems
}

// SetProblems writes ProblemsAnnotation, or removes it if there are none.
func SetProblems(ingress *networkingv1.Ingress, problems []Problem) error {
	if len(problems) == 0 {
		delete(ingress.Annotations, ProblemsAnnotation)
		return nil
	}
	encoded, err := json.Marshal(problems)
	metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, ProblemsAnnotation, string(encoded))
	return err
}
