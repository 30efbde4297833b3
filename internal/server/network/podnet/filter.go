package podnet

import (
	"net/netip"
	"slices"
)

// Filter is what may cross the bridge. Traffic to and from the gateway passes, unless a Block stops it.
type Filter struct {
	// Pods may send, each from its own address only. A port of the bridge that is not listed is closed.
	Pods            []netip.Addr
	Ingress, Egress Direction
	Blocks          []Block
}

// Direction holds the Isolated pods to their Grants. Other pods are open in this direction.
type Direction struct {
	Isolated []netip.Addr
	Grants   []Grant
}

// Grant allows connections between each of Subjects and any of Peers.
type Grant struct {
	Subjects []netip.Addr
	Peers    []Range // as Merge returns them
	// Protocol is an IP protocol's number. Zero allows every protocol and port.
	Protocol            uint8
	FirstPort, LastPort uint16
}

// Block keeps Clients from an address that the server listens on.
type Block struct {
	Clients  []netip.Addr
	Protocol uint8
	Address  netip.AddrPort
}

// Range is the addresses from First to Last, both included.
type Range struct{ First, Last netip.Addr }

// RangeOf returns the addresses of a prefix.
func RangeOf(prefix netip.Prefix) Range {
	first := prefix.Masked().Addr()
	bytes := first.AsSlice()
	for bit := prefix.Bits(); bit < first.BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return Range{first, last}
}

// Merge returns the same addresses in order, as ranges that neither overlap nor touch.
func Merge(ranges []Range) (merged []Range) {
	byStart := func(a, b Range) int { return a.First.Compare(b.First) }
	for _, next := range slices.SortedFunc(slices.Values(ranges), byStart) {
		if len(merged) == 0 {
			merged = append(merged, next)
			continue
		}
		last := &merged[len(merged)-1]
		if last.Last.Less(next.First) && last.Last.Next() != next.First {
			merged = append(merged, next)
		} else if last.Last.Less(next.Last) {
			last.Last = next.Last
		}
	}
	return merged
}
