package router

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
)

// Client is who made a request and how, seen through any trusted proxies.
type Client struct {
	// Addr is not valid if a trusted proxy gave something that is no address.
	Addr   netip.Addr
	Scheme string
	// Host is the request's Host header, before any rewrite.
	Host string
	// Proxied says that the request came through a trusted proxy.
	Proxied bool
}

// Port is the one that the client asked for.
func (c Client) Port() string { return cmp.Or((&url.URL{Host: c.Host}).Port(), usualPort(c.Scheme)) }

// Variables gives a request to nginx's templates.
func (c Client) Variables(r *http.Request) *nginx.Request {
	return &nginx.Request{Request: r, Client: c.Addr, Scheme: c.Scheme, HostName: HostName(c.Host)}
}

func usualPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// Networks is a list of address ranges.
type Networks []netip.Prefix

// Contains reports whether any of the ranges has the address.
func (n Networks) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(n, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

func clientOf(r *http.Request, trusted Networks) Client {
	client := Client{Addr: parseHop(r.RemoteAddr), Scheme: "http", Host: r.Host}
	if r.TLS != nil {
		client.Scheme = "https"
	}
	if !trusted.Contains(client.Addr) {
		return client
	}
	client.Proxied = true
	_, scheme := cutLast(strings.Join(r.Header["X-Forwarded-Proto"], ","))
	if scheme == "http" || scheme == "https" {
		client.Scheme = scheme
	}
	// Each proxy appends its peer, so all before the last address that is not trusted is the client's own claim.
	hops := strings.Join(r.Header["X-Forwarded-For"], ",")
	for hops != "" && trusted.Contains(client.Addr) {
		var hop string
		hops, hop = cutLast(hops)
		client.Addr = parseHop(hop)
	}
	return client
}

func cutLast(list string) (rest, last string) {
	comma := strings.LastIndexByte(list, ',')
	return list[:max(comma, 0)], strings.TrimSpace(list[comma+1:])
}

// parseHop reads an address, with or without a port.
func parseHop(hop string) netip.Addr {
	withPort, err := netip.ParseAddrPort(hop)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(hop) // not valid, and so in no range
	}
	return addr.Unmap().WithZone("")
}

var (
	forwarded = []string{"X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port"}
	// synonyms are headers that some frameworks believe before those.
	synonyms = []string{
		"X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Forwarded-Protocol", "X-Scheme", "X-Forwarded-Server",
		"X-Original-Forwarded-For", "X-Original-Forwarded-Host",
	}
)

// isClaim reports whether a header, whose name is canonical, says what only a proxy may say of a client.
func (c Client) isClaim(name string) bool {
	if name == "" || name[0] != 'X' {
		return false
	}
	if strings.Contains(name, "_") { // CGI and its heirs read that as a hyphen
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	if name == "X-Forwarded-Prefix" {
		return !c.Proxied
	}
	return slices.Contains(forwarded, name) || slices.Contains(synonyms, name)
}

// SetForwarded replaces what the client claimed about itself in the header of a request that goes on.
func (c Client) SetForwarded(header http.Header) {
	address := "unknown"
	if c.Addr.IsValid() {
		address = c.Addr.String()
	}
	values := []string{address, address, c.Host, c.Scheme, c.Port()}
	for name := range header {
		if c.isClaim(name) {
			delete(header, name)
		}
	}
	for i, name := range forwarded {
		header[name] = values[i : i+1 : i+1]
	}
}
