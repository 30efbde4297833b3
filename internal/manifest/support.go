package manifest

// Warnings lists what evenkeel accepts in obj and does not act on. Call it
// before Default, which drops some of those fields.
func Warnings(obj Object) []string {
	switch kind := obj.GetObjectKind().GroupVersionKind().Kind; kind {
	case "NetworkPolicy", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService", "LimitRange", "ResourceQuota", "ReplicationController":
		return []string{"evenkeel stores this " + kind + " and does not act on it"}
	}
	return nil
}
