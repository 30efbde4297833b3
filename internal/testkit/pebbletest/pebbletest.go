// Package pebbletest runs Pebble, Let's Encrypt's ACME authority for tests, on loopback.
package pebbletest

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

// Authority finds every host at 127.0.0.1, except those whose names start with "nowhere.".
type Authority struct {
	// Directory and CAFile are for --acme-directory and --acme-ca.
	Directory, CAFile string
	// Roots verify the certificates that it issues.
	Roots *x509.CertPool
	// RootPEM is the same, for a program that reads a file.
	RootPEM []byte
}

// Start returns an authority that asks for challenges at httpPort, and whose certificates last for lifetime.
func Start(t *testing.T, httpPort int, lifetime time.Duration) *Authority {
	// Otherwise Pebble sleeps for seconds, and refuses some requests at random. t.Setenv would forbid t.Parallel.
	testkit.Must(t, os.Setenv("PEBBLE_VA_NOSLEEP", "1"))
	testkit.Must(t, os.Setenv("PEBBLE_WFE_NONCEREJECT", "0"))
	silent, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	issuer := ca.New(silent, store, "", "ecdsa", 0, 1,
		map[string]ca.Profile{"default": {ValidityPeriod: uint64(lifetime.Seconds())}})
	validator := va.New(silent, httpPort, 0, false, serveNames(t), store)
	front := wfe.New(silent, store, validator, issuer, []string{"pebble.test"}, false, false, 0, 0)

	a := &Authority{CAFile: filepath.Join(t.TempDir(), "ca.pem"), Roots: x509.NewCertPool()}
	a.Roots.AddCert(issuer.GetRootCert(0).Cert)
	a.RootPEM = issuer.GetRootCert(0).PEM()
	server := httptest.NewUnstartedServer(front.Handler())
	server.Config.ErrorLog = silent
	server.StartTLS()
	t.Cleanup(server.Close)
	a.Directory = server.URL + wfe.DirectoryPath
	testkit.Must(t, os.WriteFile(a.CAFile,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return a
}

// serveNames returns the address of a name server, which Pebble asks over TCP.
func serveNames(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	answer := func(w dns.ResponseWriter, query *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(query), query.Question[0]
		if question.Qtype == dns.TypeA && !strings.HasPrefix(question.Name, "nowhere.") {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(reply) // Pebble then fails the challenge
	}
	go func() { _ = dns.ActivateAndServe(listener, nil, dns.HandlerFunc(answer)) }() // until the listener closes
	return listener.Addr().String()
}
