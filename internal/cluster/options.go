// Package cluster starts, finds and stops local clusters, and owns the layout
// of the data directory. Package server is what then runs inside one.
package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/mail"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
)

// The values of Options.Runtime and Options.Traffic.
const (
	RuntimeOCI        = "oci"
	RuntimeProcess    = "process"
	TrafficSafe       = "safe"
	TrafficKubernetes = "kubernetes"
)

const maxNodes = 100

// Options are a cluster's settings. They are kept in the data directory, so
// that the next `up`, and a server started after a crash, have the same ones.
type Options struct {
	DataDir Dir `json:"-"`

	Nodes   int    `json:"nodes"`
	Runtime string `json:"runtime"`
	// Local maps an image to the host program that stands in for it; "" keeps the container's command.
	Local map[string]string `json:"local,omitempty"`
	// PreloadedImages are taken from the store whatever a pod's pull policy says.
	PreloadedImages []string `json:"preloadedImages,omitempty"`

	Traffic           string        `json:"traffic"`
	EndpointLag       time.Duration `json:"endpointLagNanos"`
	Bind              string        `json:"bind"`
	AllowEgress       bool          `json:"allowEgress"`
	AllowHostLoopback bool          `json:"allowHostLoopback"`
	// ProxyMemory is in MiB. 0 stands for the proxy's default.
	ProxyMemory uint32 `json:"proxyMemoryMiB,omitempty"`
	// DrainLimit is how long the carrier that an upgrade replaces keeps its open connections.
	DrainLimit time.Duration `json:"drainLimitNanos"`
	// HTTPPort and HTTPSPort pin the Ingress's ports on the host. 0 asks for 80 or 443, and takes another if it must.
	HTTPPort  uint16 `json:"httpPort,omitempty"`
	HTTPSPort uint16 `json:"httpsPort,omitempty"`
	// TrustedProxies are addresses and ranges.
	TrustedProxies []string `json:"trustedProxies,omitempty"`
	NoAccessLog    bool     `json:"noAccessLog,omitempty"`
	// ACMEEmail turns automatic certificates on. ACMEDirectory defaults to Let's Encrypt's, and ACMECA is PEM.
	ACMEEmail     string `json:"acmeEmail,omitempty"`
	ACMEDirectory string `json:"acmeDirectory,omitempty"`
	ACMECA        string `json:"acmeCA,omitempty"`
	// AnyHostPorts serves every exposed port on one that the kernel picks, so that throwaway clusters never collide.
	AnyHostPorts bool `json:"anyHostPorts,omitempty"`

	// HostAliases map production host names to the Services that stand in for them in a drill.
	HostAliases map[string]string `json:"hostAliases,omitempty"`

	// WatchSignals traces stopping containers, to record an application that PID 1 does not pass its signal to.
	WatchSignals bool `json:"watchSignals,omitempty"`

	// APIBind is the address of the API. Port 0 keeps the last port if it is free.
	APIBind string   `json:"apiBind"`
	APISANs []string `json:"apiSANs,omitempty"`
}

// DefaultOptions are those of a plain `up`.
func DefaultOptions() Options {
	return Options{
		Nodes: 1, Runtime: RuntimeOCI, Traffic: TrafficSafe, EndpointLag: kube.DefaultEndpointLag,
		Bind: "127.0.0.1", AllowEgress: true, APIBind: "127.0.0.1:0", DrainLimit: time.Hour,
	}
}

// Validate names every setting that is wrong, by its flag.
func (o Options) Validate() error {
	var problems []error
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if o.Nodes < 1 || o.Nodes > maxNodes {
		refuse("--nodes %d: give a number from 1 to %d", o.Nodes, maxNodes)
	}
	if o.Runtime != RuntimeOCI && o.Runtime != RuntimeProcess {
		refuse("--runtime %q: choose %s or %s", o.Runtime, RuntimeOCI, RuntimeProcess)
	}
	if o.Traffic != TrafficSafe && o.Traffic != TrafficKubernetes {
		refuse("--traffic %q: choose %s or %s", o.Traffic, TrafficSafe, TrafficKubernetes)
	}
	if o.EndpointLag < 0 {
		refuse("--endpoint-lag %s: it cannot be negative", o.EndpointLag)
	}
	if o.DrainLimit < 0 {
		refuse("--drain-limit %s: it cannot be negative", o.DrainLimit)
	}
	if _, err := netip.ParseAddr(o.Bind); err != nil {
		refuse("--bind %q: give an IP address with no port, such as 0.0.0.0", o.Bind)
	}
	if _, err := netip.ParseAddrPort(o.APIBind); err != nil {
		refuse("--api-bind %q: give an IP address and a port, such as 0.0.0.0:6443", o.APIBind)
	}
	if o.HTTPPort != 0 && o.HTTPPort == o.HTTPSPort {
		refuse("--https-port %d: --http-port has that port; give each its own", o.HTTPSPort)
	}
	if _, err := nginx.ParseRanges(o.TrustedProxies); err != nil {
		refuse("--trusted-proxy %w", err)
	}
	if o.ACMEEmail != "" && !isPlainAddress(o.ACMEEmail) {
		refuse("--acme-email %q: give one address, such as ops@example.com", o.ACMEEmail)
	}
	if o.ACMEDirectory != "" && !isHTTPS(o.ACMEDirectory) {
		refuse("--acme-directory %q: give a URL such as https://ca.example.com/acme/directory", o.ACMEDirectory)
	}
	return errors.Join(problems...)
}

func isPlainAddress(text string) bool {
	address, err := mail.ParseAddress(text)
	return err == nil && address.Address == text
}

func isHTTPS(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.Scheme == "https" && address.Host != ""
}

// Format is the version of the data directory's layout.
const Format = 1

// settings is the content of the settings file.
type settings struct {
	Format  int     `json:"format"`
	Options Options `json:"options"`
}

// Options returns the settings of the directory's last `up`, or the defaults.
func (d Dir) Options() (Options, error) {
	saved := settings{Options: DefaultOptions()}
	saved.Options.DataDir = d
	data, err := os.ReadFile(d.settings())
	if errors.Is(err, fs.ErrNotExist) {
		return saved.Options, nil
	}
	if err != nil {
		return saved.Options, err
	}
	err = json.Unmarshal(data, &saved)
	if saved.Format > Format {
		return saved.Options,
			fmt.Errorf("%s was written by a newer evenkeel (format %d; this one reads up to %d); upgrade evenkeel, "+
				"or choose another --data-dir", d, saved.Format, Format)
	}
	if err != nil {
		return saved.Options, fmt.Errorf("%s is damaged (%w); delete that one file and give `up` its flags again",
			d.settings(), err)
	}
	return saved.Options, nil
}

// Save writes the options to their data directory.
func (o Options) Save() error {
	data, err := json.MarshalIndent(settings{Format, o}, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(o.DataDir.settings(), append(data, '\n'))
}
