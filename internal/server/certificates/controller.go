// Package certificates gets the certificates of Ingresses and Gateways from an ACME authority, and renews them.
//
// It only reads and writes objects: the Ingress serves the Secrets, and the challenges that it lists in a ConfigMap.
package certificates

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const (
	// The wait after a failure doubles between these. That stays within Let's Encrypt's five failures an hour.
	firstRetry = 2 * time.Minute
	lastRetry  = 2 * time.Hour
	// longestSleep makes up for a clock that was set, or a machine that was suspended.
	longestSleep = 10 * time.Minute
	// settleTime lets the rest of an apply arrive, since a Secret or an Issuer can follow its Ingress.
	settleTime = time.Second
	// maxProblem is in bytes. A problem quotes the authority.
	maxProblem = 1 << 10
)

// DialFunc connects to a host and port.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Config is what Run needs.
type Config struct {
	Registry *registry.Registry
	Logger   *slog.Logger
	// Email turns the client on.
	Email     string
	Directory string
	// RootCAs, if set, is PEM that is trusted for Directory in place of the machine's authorities.
	RootCAs string
	// DialAuthority connects from the host's network.
	DialAuthority DialFunc
	// IngressAddress is where this process reaches the Ingress's plain HTTP.
	IngressAddress string
}

// attempt is what is remembered of a certificate that could not be had.
type attempt struct {
	hosts   []string
	wait    time.Duration
	retryAt time.Time
	problem string
	// unsaved was issued and could not be stored. Authorities limit how often they issue the same certificate.
	unsaved *issued
}

type controller struct {
	Config
	events registry.Recorder
	issue  func(ctx context.Context, hosts []string) (*issued, error)

	failed   map[types.NamespacedName]*attempt
	statuses map[types.NamespacedName]acme.Status
}

// Run works until ctx ends.
func Run(ctx context.Context, config Config) {
	c := newController(config)
	if config.Email == "" {
		c.forget()
		return
	}
	client := newClient(config)
	defer client.close()
	c.issue = client.issue
	c.run(ctx)
}

func newController(config Config) *controller {
	return &controller{
		Config: config, events: config.Registry.Recorder("evenkeel-acme"),
		failed: map[types.NamespacedName]*attempt{}, statuses: map[types.NamespacedName]acme.Status{},
	}
}

// forget removes what an earlier server, which had the client on, left for the Ingress and for `status`.
func (c *controller) forget() {
	for _, name := range []string{acme.ChallengesConfigMap, acme.StatusConfigMap} {
		c.logFailure(setConfigMap(c.Registry, name, nil))
	}
}

func (c *controller) logFailure(err error) {
	if err != nil {
		c.Logger.Warn("the ACME client cannot write to the cluster", "error", err)
	}
}

func (c *controller) run(ctx context.Context) {
	c.logFailure(setConfigMap(c.Registry, acme.ChallengesConfigMap, nil))
	changed := make(chan struct{}, 1)
	defer c.Registry.OnAnyChange(func(kind *kube.Kind, _, _ registry.Object) {
		if matters(kind) {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})()
	for ctx.Err() == nil {
		next := c.reconcile(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(next)):
		case <-changed:
			select {
			case <-ctx.Done():
			case <-time.After(settleTime):
			}
		}
	}
}

func matters(kind *kube.Kind) bool {
	switch kind.Group {
	case networkingv1.GroupName, acme.CertManagerGroup:
		return true
	case gatewayv1.GroupName:
		return strings.HasPrefix(kind.Kind, "Gateway")
	}
	return kind.Kind == "Secret"
}

// reconcile returns when it must run again, even if nothing changes.
func (c *controller) reconcile(ctx context.Context) time.Time {
	next := time.Now().Add(longestSleep)
	wanted := c.wanted()
	isGone := func(name types.NamespacedName) bool {
		return !slices.ContainsFunc(wanted, func(r *request) bool { return r.secret == name })
	}
	maps.DeleteFunc(c.failed, func(name types.NamespacedName, _ *attempt) bool { return isGone(name) })
	maps.DeleteFunc(c.statuses, func(name types.NamespacedName, _ acme.Status) bool { return isGone(name) })
	for _, r := range wanted {
		if due := c.tend(ctx, r); !due.IsZero() && due.Before(next) {
			next = due
		}
	}
	if ctx.Err() == nil {
		c.publish()
	}
	return next
}

// tend gets a certificate if one is due, and returns when the next is. That is zero for never.
func (c *controller) tend(ctx context.Context, r *request) time.Time {
	held := c.held(r.secret)
	switch {
	case held.supplied:
		c.tendSupplied(r, held)
		return time.Time{}
	case len(r.hosts) == 0 || r.private:
		c.setStatus(r, held, r.obstacle)
		return time.Time{}
	case held.serves(r.hosts, c.Directory):
		delete(c.failed, r.secret)
		c.setStatus(r, held, r.obstacle)
		return held.renewAt()
	}
	last := c.failed[r.secret]
	if last == nil || !slices.Equal(last.hosts, r.hosts) {
		last = &attempt{hosts: r.hosts}
		c.failed[r.secret] = last
		c.setStatus(r, held, r.obstacle)
	}
	if time.Now().Before(last.retryAt) {
		c.setStatus(r, held, last.problem)
		return last.retryAt
	}
	c.publish() // an order can take minutes
	err := c.obtain(ctx, r, last)
	if err == nil {
		return c.tend(ctx, r)
	}
	if ctx.Err() == nil {
		last.fail(err, held)
		c.setStatus(r, held, last.problem)
	}
	return last.retryAt
}

// tendSupplied speaks up only if a chart counts on cert-manager to renew a Secret that is the user's.
func (c *controller) tendSupplied(r *request, held holding) {
	delete(c.failed, r.secret)
	isSound := held.leaf != nil && time.Now().Before(held.renewAt())
	if isSound || !r.asked || r.private {
		delete(c.statuses, r.secret)
		return
	}
	c.setStatus(r, held, "it needs a new certificate, and evenkeel never overwrites a Secret that it did not write; "+
		"delete the Secret to have one issued")
}

func (c *controller) obtain(ctx context.Context, r *request, last *attempt) (err error) {
	if last.unsaved == nil || last.unsaved.check(r.hosts) != nil {
		last.unsaved, err = c.issue(ctx, r.hosts)
		if err != nil {
			return err
		}
	}
	if err := last.unsaved.check(r.hosts); err != nil {
		return err
	}
	if err := c.save(r.secret, last.unsaved); err != nil {
		return fmt.Errorf("store the Secret: %w", err)
	}
	c.announce(r, corev1.EventTypeNormal, "CertificateIssued",
		fmt.Sprintf("Secret %q has a new certificate for %s", r.secret.Name, strings.Join(r.hosts, ", ")))
	return nil
}

func (a *attempt) fail(err error, held holding) {
	a.wait = min(max(2*a.wait, firstRetry), lastRetry)
	a.retryAt = time.Now().Add(a.wait)
	reason := err.Error()
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxProblem)], "")
	a.problem = fmt.Sprintf("no new certificate: %s; the next try is at %s", reason, timestamp(a.retryAt))
	if held.leaf != nil {
		a.problem += "; the last one, which is valid until " + timestamp(held.leaf.NotAfter) + ", stays in use"
	}
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// setStatus gives an event for a problem that is new.
func (c *controller) setStatus(r *request, held holding, problem string) {
	if problem != "" && problem != c.statuses[r.secret].Problem {
		c.announce(r, corev1.EventTypeWarning, "CertificateNotIssued",
			fmt.Sprintf("Secret %q: %s", r.secret.Name, problem))
	}
	status := acme.Status{Namespace: r.secret.Namespace, Secret: r.secret.Name, Hosts: r.hosts, Problem: problem}
	if held.leaf != nil {
		status.NotAfter, status.RenewAt = held.leaf.NotAfter, held.renewAt()
	}
	c.statuses[r.secret] = status
}

func (c *controller) announce(r *request, eventType, reason, message string) {
	for _, owner := range r.owners {
		c.events.Event(owner, eventType, reason, message)
	}
}

func (c *controller) publish() {
	data := map[string]string{}
	for name, status := range c.statuses {
		encoded, _ := json.Marshal(status) // only a year past 9999 fails, and X.509 has none
		// A namespace and a name together can be too long for a key.
		key := fmt.Sprintf("%s.%.100s.%.4x", name.Namespace, name.Name, sha256.Sum256([]byte(name.Name)))
		data[key] = string(encoded)
	}
	c.logFailure(setConfigMap(c.Registry, acme.StatusConfigMap, data))
}

// setConfigMap deletes one that would be empty.
func setConfigMap(reg *registry.Registry, name string, data map[string]string) (err error) {
	current, exists := reg.ConfigMaps.Get(acme.Namespace, name)
	switch {
	case len(data) == 0 && exists:
		err = reg.ConfigMaps.Delete(acme.Namespace, name, metav1.DeleteOptions{})
	case len(data) == 0:
	case !exists:
		_, err = reg.ConfigMaps.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: acme.Namespace, Name: name}, Data: data,
		})
	case !maps.Equal(current.Data, data):
		_, err = reg.ConfigMaps.Update(acme.Namespace, name, func(latest *corev1.ConfigMap) error {
			latest.Data = data
			return nil
		})
	}
	return err
}
