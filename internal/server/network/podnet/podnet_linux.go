// Package podnet builds the cluster network: one bridge, a veth pair for each
// pod, and a local route that delivers every cluster IP to the proxy.
//
// It changes only the namespaces that it is given, and may not import the store.
package podnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
)

const (
	// Bridge is the name of the link that all pods are on.
	Bridge      = "evenkeel0"
	podLinkName = "eth0"
	// addrGenNone stops a link from announcing an IPv6 address, which the bridge would copy to every pod.
	addrGenNone = 1
)

// Network is the bridge and its addresses. It is safe for concurrent use, from any thread.
type Network struct {
	mu      sync.Mutex
	netlink *netlink.Handle
	bridge  netlink.Link
	pool    *pool
}

// Open sets up the calling thread's network namespace as the cluster network, or finds it set up.
// It refuses a namespace that has other links and no bridge, such as the host's.
func Open() (*Network, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open netlink: %w", err)
	}
	n := &Network{netlink: handle, pool: newPool(addressing.Pods, addressing.Gateway)}
	if err := n.setUp(); err != nil {
		handle.Close()
		return nil, fmt.Errorf("set up the cluster network: %w", err)
	}
	return n, nil
}

// Close releases the netlink socket. The network stays as it is.
func (n *Network) Close() { n.netlink.Close() }

func (n *Network) setUp() error {
	bridge, err := n.netlink.LinkByName(Bridge)
	if err != nil {
		if bridge, err = n.addBridge(); err != nil {
			return err
		}
	}
	n.bridge = bridge
	if last, err := netip.ParseAddr(bridge.Attrs().Alias); err == nil && addressing.Pods.Contains(last) {
		n.pool.last = last
	}
	loopback, err := raiseLoopback(n.netlink)
	if err != nil {
		return err
	}
	if err := configure(n.netlink, bridge, addressing.Gateway); err != nil {
		return err
	}
	if err := n.netlink.RouteReplace(&netlink.Route{
		Dst: ipNet(addressing.Services), Src: addressing.Gateway.AsSlice(), LinkIndex: loopback.Attrs().Index,
		Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
	}); err != nil {
		return fmt.Errorf("route cluster IPs: %w", err)
	}
	// The proxy opens a connection for each client's, and would run out of ports at 470 a second.
	tune("ipv4/tcp_tw_reuse", "1")
	tune("ipv4/ip_unprivileged_port_start", "0")
	return nil
}

func (n *Network) addBridge() (netlink.Link, error) {
	routes, err := n.netlink.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return nil, err
	}
	if len(routes) > 0 {
		return nil, errors.New("this network namespace is in use; the cluster needs an empty one")
	}
	// Left to itself a bridge takes the address of one of its ports, which come and go.
	attrs := linkAttrs(Bridge)
	attrs.HardwareAddr = hardwareAddr(addressing.Gateway)
	if err := n.netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}); err != nil {
		return nil, fmt.Errorf("add a bridge (is the kernel module `bridge` loaded?): %w", err)
	}
	return n.netlink.LinkByName(Bridge)
}

// Attach joins an empty network namespace to the bridge and returns its address.
// The link goes away with the namespace; the address stays taken until Release.
func (n *Network) Attach(podNetNS *os.File) (netip.Addr, error) {
	addr, port, err := n.addPort(podNetNS)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("attach the pod to the network: %w", err)
	}
	err = netns.Do(podNetNS, func() error { return configurePod(addr) })
	if err == nil {
		err = n.settle(port, addr)
	}
	if err != nil {
		n.mu.Lock()
		err = errors.Join(err, n.netlink.LinkDel(port))
		n.mu.Unlock()
		n.Release(addr)
		return netip.Addr{}, fmt.Errorf("attach the pod to the network: %w", err)
	}
	return addr, nil
}

func (n *Network) addPort(podNetNS *os.File) (netip.Addr, netlink.Link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	addr, err := n.pool.take()
	if err != nil {
		return addr, nil, err
	}
	// The bridge remembers the last address for the next server.
	if err := n.netlink.LinkSetAlias(n.bridge, addr.String()); err != nil {
		delete(n.pool.taken, addr)
		return addr, nil, err
	}
	attrs := linkAttrs(portName(addr))
	attrs.MasterIndex = n.bridge.Attrs().Index
	port := netlink.NewVeth(attrs)
	port.PeerName = podLinkName
	port.PeerHardwareAddr = hardwareAddr(addr)
	port.PeerNamespace = netlink.NsFd(podNetNS.Fd())
	if err := n.netlink.LinkAdd(port); err != nil {
		delete(n.pool.taken, addr)
		return addr, nil, fmt.Errorf("add a veth pair (is the kernel module `veth` loaded?): %w", err)
	}
	_ = n.netlink.LinkSetIP6AddrGenMode(port, addrGenNone) // fails on a kernel without IPv6
	return addr, port, n.netlink.LinkSetUp(port)
}

// settle reads the links back, which makes the kernel notice their carrier now and not a second later.
func (n *Network) settle(port netlink.Link, addr netip.Addr) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, link := range []netlink.Link{port, n.bridge} {
		if _, err := n.netlink.LinkByIndex(link.Attrs().Index); err != nil {
			return err
		}
	}
	return n.netlink.NeighSet(neighbour(n.bridge, addr))
}

// Reserve marks the address of an adopted pod as taken.
func (n *Network) Reserve(addr netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pool.taken[addr] = true
}

// Release frees a dead pod's address. Connections to it then fail as unreachable within
// about 3 s, and it is not handed out again until the rest of the range has been.
func (n *Network) Release(addr netip.Addr) {
	if !addressing.Pods.Contains(addr) || addr == addressing.Gateway {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.netlink.NeighDel(neighbour(n.bridge, addr)) // already gone if the bridge lost its last port
	delete(n.pool.taken, addr)
}

func configurePod(addr netip.Addr) error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	if _, err := raiseLoopback(handle); err != nil {
		return err
	}
	link, err := handle.LinkByName(podLinkName)
	if err != nil {
		return err
	}
	if err := configure(handle, link, addr); err != nil {
		return err
	}
	if _, err := handle.LinkByIndex(link.Attrs().Index); err != nil { // see settle
		return err
	}
	if err := handle.NeighSet(neighbour(link, addressing.Gateway)); err != nil {
		return fmt.Errorf("add the gateway's neighbour entry: %w", err)
	}
	// As under containerd 2, a pod needs no privilege for a low port.
	tune("ipv4/ip_unprivileged_port_start", "0")
	return handle.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: addressing.Gateway.AsSlice()})
}

func configure(handle *netlink.Handle, link netlink.Link, addr netip.Addr) error {
	_ = handle.LinkSetIP6AddrGenMode(link, addrGenNone) // fails on a kernel without IPv6
	err := handle.AddrReplace(link, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(addr, addressing.Pods.Bits()))})
	if err != nil {
		return fmt.Errorf("give %s its address: %w", link.Attrs().Name, err)
	}
	return handle.LinkSetUp(link)
}

func raiseLoopback(handle *netlink.Handle) (netlink.Link, error) {
	loopback, err := handle.LinkByName("lo")
	if err != nil {
		return nil, err
	}
	return loopback, handle.LinkSetUp(loopback)
}

// neighbour is a permanent ARP entry. It spares a broadcast, and does not count
// against the limit of 1,024 entries that all of a host's namespaces share.
func neighbour(link netlink.Link, addr netip.Addr) *netlink.Neigh {
	return &netlink.Neigh{
		LinkIndex:    link.Attrs().Index,
		State:        netlink.NUD_PERMANENT,
		IP:           addr.AsSlice(),
		HardwareAddr: hardwareAddr(addr),
	}
}

// hardwareAddr follows from the address, so no cache can hold a stale one.
func hardwareAddr(addr netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0xe4}, addr.AsSlice()...)
}

func linkAttrs(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

// tune changes a setting of the thread's network namespace. The network works without any
// of them, as it must inside a container whose /proc/sys is read-only.
func tune(setting, value string) {
	_ = os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0)
}
