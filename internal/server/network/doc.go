// Package network is the server's part in the cluster's traffic. It binds a port for every Service port, host port,
// Gateway and the Ingress, keeps the bridge's filter, writes statuses and events, and feeds the carriers, which
// serve those ports.
//
// It runs inside the cluster network, and may not import the controllers.
package network
