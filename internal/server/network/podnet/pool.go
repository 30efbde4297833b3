package podnet

import (
	"fmt"
	"net/netip"
)

// pool hands out a range's addresses in turn, so a freed one is reused as late as
// possible: a late connection meant for a dead pod must not reach a new one.
type pool struct {
	prefix netip.Prefix
	last   netip.Addr
	taken  map[netip.Addr]bool
}

func newPool(prefix netip.Prefix, gateway netip.Addr) *pool {
	return &pool{prefix: prefix, last: gateway, taken: map[netip.Addr]bool{prefix.Addr(): true, gateway: true}}
}

func (p *pool) take() (netip.Addr, error) {
	for range 1 << (32 - p.prefix.Bits()) {
		p.last = p.last.Next()
		if !p.prefix.Contains(p.last.Next()) { // the broadcast address
			p.last = p.prefix.Addr()
		}
		if !p.taken[p.last] {
			p.taken[p.last] = true
			return p.last, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("no free pod address in %s", p.prefix)
}
