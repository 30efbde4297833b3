// Package carrier carries the cluster's traffic: Services, host ports, the Ingress, Gateways, egress and DNS.
//
// A carrier is a process of its own, so its connections outlive the server. It works from copies of objects, which
// package feed brings it, and goes on with the last ones while no server runs. It writes no object, chooses no port
// and may not import the store.
package carrier
