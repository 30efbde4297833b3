// Package feed is the server's side of its links to the carriers, and the protocol that they speak.
//
// A link begins with the carrier's Greeting and a snapshot of all that a carrier needs. Changes follow in order.
// A carrier holds changes back until the next Call, so it never acts on part of a snapshot.
package feed
