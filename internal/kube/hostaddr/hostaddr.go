// Package hostaddr writes and reads the annotation that says where on the host
// an object's ports are. Tools use it, so it imports none of the server's packages.
package hostaddr

import (
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Annotation is set on a Service, an Ingress or a pod, as in "80=127.0.0.1:8080,53/UDP=127.0.0.1:8053".
const Annotation = "evenkeel/host-addresses"

// Entry is one of the object's ports, and its address on the host.
type Entry struct {
	Port     int32
	Protocol corev1.Protocol
	Address  netip.AddrPort
}

// Format gives the annotation's value.
func Format(entries []Entry) string {
	texts := make([]string, len(entries))
	for i, entry := range entries {
		port := strconv.Itoa(int(entry.Port))
		if entry.Protocol == corev1.ProtocolUDP {
			port += "/UDP"
		}
		texts[i] = port + "=" + entry.Address.String()
	}
	return strings.Join(texts, ",")
}

// Parse reads the annotation's value. It skips what Format cannot have written, since users can edit annotations.
func Parse(value string) (entries []Entry) {
	for text := range strings.SplitSeq(value, ",") {
		portText, addressText, _ := strings.Cut(text, "=")
		portText, isUDP := strings.CutSuffix(portText, "/UDP")
		port, portErr := strconv.ParseUint(portText, 10, 16)
		address, addressErr := netip.ParseAddrPort(addressText)
		if portErr != nil || addressErr != nil || address.Port() == 0 {
			continue
		}
		entry := Entry{Port: int32(port), Protocol: corev1.ProtocolTCP, Address: address}
		if isUDP {
			entry.Protocol = corev1.ProtocolUDP
		}
		entries = append(entries, entry)
	}
	return entries
}
