package podnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

const (
	// rulesPerBatch and elementsPerBatch keep a transaction within a socket buffer that needs no privilege.
	rulesPerBatch    = 8
	elementsPerBatch = 2000

	// beforeNAT comes before br_netfilter, through which the egress trap rewrites a packet's destination.
	beforeNAT nftables.ChainPriority = -200
)

var filterTable = &nftables.Table{Family: nftables.TableFamilyBridge, Name: "evenkeel-policy"}

// SetFilter replaces the bridge's filter with no gap, and nil removes it. After an error the earlier one holds.
// The filter outlasts this process. The calling thread must be in the cluster network.
func (n *Network) SetFilter(filter *Filter) error {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil && filter == nil {
		return nil // without nftables there is no filter to remove
	}
	if err != nil {
		return err
	}
	defer conn.CloseLasting() //nolint:errcheck // every transaction has been answered by then
	if filter == nil {
		return removeFilter(conn)
	}
	in := &installation{conn: conn, suffix: "-" + strconv.FormatInt(time.Now().UnixNano(), 36)}
	return in.install(filter)
}

func removeFilter(conn *nftables.Conn) error {
	tables, _ := conn.ListTablesOfFamily(filterTable.Family) // none, on a kernel that cannot filter
	if !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == filterTable.Name }) {
		return nil
	}
	conn.DelTable(filterTable)
	return conn.Flush()
}

// installation builds a filter's chains beside those in use, in as many transactions as that takes.
// One last transaction points the hooks at them.
type installation struct {
	conn *nftables.Conn
	// suffix sets the names of these chains apart from those in use.
	suffix          string
	rules, elements int // in the open transaction
	err             error
}

func (in *installation) install(filter *Filter) error {
	in.conn.AddTable(filterTable)
	in.err = in.conn.AddSet(expectedReplies(), nil)
	hooks := []struct {
		name  string
		hook  *nftables.ChainHook
		chain *nftables.Chain
	}{
		{"prerouting", nftables.ChainHookPrerouting, in.fromPods(filter)},
		{"forward", nftables.ChainHookForward, in.betweenPods(filter)},
		{"output", nftables.ChainHookOutput, in.fromNode()},
	}
	in.commit()
	if in.err != nil {
		return in.err
	}
	existing, err := in.conn.ListChainsOfTableFamily(filterTable.Family)
	if err != nil {
		return err
	}
	for _, h := range hooks {
		base := in.conn.AddChain(&nftables.Chain{
			Table: filterTable, Name: h.name, Type: nftables.ChainTypeFilter, Hooknum: h.hook, Priority: new(beforeNAT),
		})
		in.conn.FlushChain(base)
		in.conn.AddRule(&nftables.Rule{Table: filterTable, Chain: base, Exprs: goTo(h.chain)})
	}
	if err := in.conn.Flush(); err != nil {
		return err
	}
	in.discard(existing)
	return nil
}

// discard deletes the chains of earlier filters. Any that it fails on do no harm, and go the next time.
func (in *installation) discard(chains []*nftables.Chain) {
	chains = slices.DeleteFunc(chains, func(c *nftables.Chain) bool {
		return c.Table.Name != filterTable.Name || c.Hooknum != nil || strings.HasSuffix(c.Name, in.suffix)
	})
	for _, step := range []func(*nftables.Chain){in.conn.FlushChain, in.conn.DelChain} {
		for batch := range slices.Chunk(chains, 4*rulesPerBatch) {
			for _, chain := range batch {
				step(chain)
			}
			in.commit()
		}
	}
}

func (in *installation) chain(name string) *nftables.Chain {
	return in.conn.AddChain(&nftables.Chain{Table: filterTable, Name: name + in.suffix})
}

func (in *installation) rule(chain *nftables.Chain, parts ...[]expr.Any) {
	in.conn.AddRule(&nftables.Rule{Table: filterTable, Chain: chain, Exprs: slices.Concat(parts...)})
	in.rules++
	if in.rules >= rulesPerBatch || in.elements >= elementsPerBatch {
		in.commit()
	}
}

// commit keeps the first error. Later ones only follow from it.
func (in *installation) commit() {
	err := in.conn.Flush()
	if in.err == nil && err != nil {
		in.err = errors.New(strings.SplitN(err.Error(), "\n", 2)[0]) // it has a line for every message
	}
	in.rules, in.elements = 0, 0
}

// lookup matches if the key in the registers is among elements. It serves the next rule only.
func (in *installation) lookup(set *nftables.Set, elements []nftables.SetElement) []expr.Any {
	if len(elements) == 0 {
		return never()
	}
	set.Table, set.Anonymous, set.Constant = filterTable, true, true
	if err := in.conn.AddSet(set, elements); in.err == nil {
		in.err = err
	}
	in.elements += len(elements)
	return []expr.Any{&expr.Lookup{SourceRegister: keyRegister, SetName: set.Name, SetID: set.ID}}
}

// CutOff takes the links of these pods down, and brings those of all others up.
// It closes the door on a kernel that cannot filter.
func (n *Network) CutOff(pods []netip.Addr) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	closed := map[string]bool{}
	for _, addr := range pods {
		closed[portName(addr)] = true
	}
	links, err := n.netlink.LinkList()
	for _, link := range links {
		attrs := link.Attrs()
		isUp := attrs.Flags&net.FlagUp != 0
		switch {
		case attrs.MasterIndex != n.bridge.Attrs().Index:
		case closed[attrs.Name] && isUp:
			err = errors.Join(err, n.netlink.LinkSetDown(link))
		case !closed[attrs.Name] && !isUp:
			err = errors.Join(err, n.netlink.LinkSetUp(link))
		}
	}
	return err
}

func portName(addr netip.Addr) string { return fmt.Sprintf("pod%x", addr.AsSlice()) }
