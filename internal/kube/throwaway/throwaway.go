// Package throwaway holds what drill can ask of a throwaway cluster, and of no other.
package throwaway

// BeyondPoliciesLabel marks a pod that would not be in the cluster in production. No NetworkPolicy stops
// a connection between it and another pod.
const BeyondPoliciesLabel = "evenkeel/beyond-policies"
