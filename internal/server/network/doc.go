// Package network carries the cluster's traffic: it keeps a listener for every Service
// port, host port and the Ingress, runs the name server, and lets pods reach the outside.
//
// It runs inside the cluster network, and may not import the controllers.
package network
