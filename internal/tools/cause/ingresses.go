package cause

var ingresses = &Topic{Name: "Ingresses", Page: "reference/ingress.md#access-rules"}

var (
	AccessRuleNotEnforced = ingresses.add(Cause{
		Lint: "access-rule-not-enforced", Severity: Warning, Why: "access-rule-not-enforced",
		Title: "An access rule is not enforced, so what it guards is closed",
		Explanation: `The Ingress, or a Service behind it, has an annotation that restricts access or may do so. It is
			faulty, names a Secret that cannot be used, or is one that evenkeel does not enforce. The paths answer 503
			rather than let everyone in. Lint also checks Gateways, routes and load balancers. It speaks only of
			evenkeel's own server: another cluster may well enforce the rule.`,
		Remedy: `Correct what the message names, or use ingress-nginx's basic auth, auth-url or source ranges in its
			place. If the paths may be public, add the annotation evenkeel/ignore-access-rules: "true".`,
	})
	IngressPathUnusable = ingresses.add(Cause{
		Why: "ingress-path-unusable", Title: "An Ingress's path is not a regular expression that evenkeel reads",
		Explanation: "With use-regex or rewrite-target, paths are read in RE2's syntax, which has no lookahead.",
		Remedy:      "Write the path without lookahead. To leave out a path, give it a longer rule of its own.",
	})
	IngressClassNotServed = ingresses.add(Cause{
		Why: "ingress-class-not-served", Title: "Nobody serves an Ingress's class",
		Explanation: "No IngressClass has that name, and it is not one of the usual names of a public controller.",
		Remedy: "If the Ingress may be public, create an IngressClass of that name for the controller " +
			"evenkeel/ingress.",
	})
	BackendMissing = ingresses.add(Cause{
		Lint: "backend-missing", Why: "backend-missing", Severity: Error,
		Title:       "An Ingress names a Service or a port that does not exist",
		Explanation: "The paths that lead to that Service answer 503.",
		Remedy:      "Create the Service in the Ingress's namespace, or correct the name.",
	})
	CertificateUnusable = ingresses.add(Cause{
		Why: "certificate-unusable", Title: "An Ingress's TLS Secret is faulty",
		Explanation: `The Secret is missing, or its certificate does not match its key, is out of date or is for another
			host. The Secret's last good certificate is served if there was one.`,
		Remedy: "Write a valid certificate for the host, and its key, to the Secret.",
	})
)
