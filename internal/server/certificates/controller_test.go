package certificates

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testmanifest"
)

const day = 24 * time.Hour

// world is the controller in virtual time, with an authority whose certificates last 90 days.
type world struct {
	*testing.T
	reg  *registry.Registry
	c    *controller
	stop func()

	mu     sync.Mutex
	orders []string
	// answer, if set, stands in for the authority.
	answer func(hosts []string) (*issued, error)
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, reg: registry.InMemory()}
		defer w.reg.Close()
		testkit.Must(t, DefineCertManagerKinds(w.reg))
		w.start("https://authority.test")
		defer func() { w.stop() }()
		test(w)
	})
}

func (w *world) start(directory string) {
	w.c = newController(Config{Registry: w.reg, Logger: slog.New(slog.DiscardHandler), Directory: directory})
	w.c.issue = func(_ context.Context, hosts []string) (*issued, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.orders = append(w.orders, strings.Join(hosts, "+"))
		if w.answer != nil {
			return w.answer(hosts)
		}
		return w.certificate(hosts...), nil
	}
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { w.c.run(ctx) })
	w.stop = func() { cancel(); running.Wait() }
}

func (w *world) answerWith(answer func([]string) (*issued, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer = answer
}

func (w *world) certificate(hosts ...string) *issued {
	key, keyPEM, err := newKey()
	testkit.Must(w, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: hosts, NotBefore: time.Now(), NotAfter: time.Now().Add(90 * day),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(w, err)
	return &issued{chain: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key: keyPEM}
}

func (w *world) create(manifest string) {
	object := testmanifest.ReadOne(w.T, manifest).Object
	kind := w.reg.KindFor(object.GetObjectKind().GroupVersionKind().GroupKind())
	if kind.Namespaced {
		object.SetNamespace("default")
	}
	_, err := w.reg.Create(kind, object, registry.WriteOptions{})
	testkit.Must(w, err)
}

func (w *world) ingress(name, annotations, spec string) {
	w.create(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: {%s}},
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}, %s}}`, name, annotations, spec))
}

// after lets time pass, and expects the orders that were placed meanwhile.
func (w *world) after(d time.Duration, orders ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.orders, orders) {
		w.Errorf("the orders are %q, want %q", w.orders, orders)
	}
	w.orders = nil
}

func (w *world) chain(secret string) string {
	if found, exists := w.reg.Secrets.Get("default", secret); exists {
		return string(found.Data[corev1.TLSCertKey])
	}
	return ""
}

// expectProblem looks in the status and in the events. It takes "" for none.
func (w *world) expectProblem(want string) {
	w.Helper()
	var problems, events string
	if configMap, exists := w.reg.ConfigMaps.Get(acme.Namespace, acme.StatusConfigMap); exists {
		for _, status := range acme.StatusesIn(configMap) {
			problems += status.Problem
		}
	}
	for _, event := range w.reg.Events.List("") {
		events += event.Message
	}
	if !strings.Contains(problems, want) || !strings.Contains(events, want) || (want == "") != (problems == "") {
		w.Errorf("the problems are %q and the events %q, want %q", problems, events, want)
	}
}

const shop = "tls: [{hosts: [shop.test], secretName: shop}]"

func TestRenewalBacksOffAndKeepsTheLastGoodCertificate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ingress("shop", "", shop)
		w.after(time.Minute, "shop.test")
		first := w.chain("shop")
		w.stop()
		w.start("https://authority.test")
		w.answerWith(func([]string) (*issued, error) { return nil, errors.New("out of order") })
		w.after(60*day - 2*time.Minute)
		w.after(time.Hour, slices.Repeat([]string{"shop.test"}, 5)...)
		w.expectProblem("out of order")
		w.expectProblem("stays in use")

		w.answerWith(func([]string) (*issued, error) { return w.certificate("other.test"), nil })
		w.after(10*time.Minute, "shop.test")
		w.expectProblem("not for these hosts")
		if w.chain("shop") != first {
			t.Error("the last good certificate was replaced")
		}
		w.answerWith(nil)
		w.after(day, "shop.test")
		w.expectProblem("")
		if w.chain("shop") == first {
			t.Error("the certificate was not renewed")
		}
	})
}

func TestANewHostOrAuthorityGetsANewCertificate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ingress("shop", "", shop)
		w.after(time.Minute, "shop.test")
		w.create(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: front},
  spec: {gatewayClassName: evenkeel, listeners: [
    {name: a, port: 443, protocol: HTTPS, hostname: api.test, tls: {certificateRefs: [{name: shop}]}},
    {name: b, port: 443, protocol: HTTPS, hostname: b.test, tls: {certificateRefs: [{name: b, namespace: other}]}}]}}`)
		w.after(time.Minute, "api.test+shop.test")
		w.stop()
		w.start("https://another.test")
		w.after(time.Minute, "api.test+shop.test")
		w.ingress("blog", "", "tls: [{hosts: [blog.test, '*.blog.test']}]")
		w.after(time.Minute, "blog.test")
		w.expectProblem("*.blog.test gets no certificate")
		if w.chain("blog-acme") == "" {
			t.Error("an entry with no secretName got no Secret")
		}
	})
}

func TestAUsersSecretIsNeverOverwritten(t *testing.T) {
	inWorld(t, func(w *world) {
		own := w.certificate("shop.test")
		data := map[string][]byte{corev1.TLSCertKey: own.chain, corev1.TLSPrivateKeyKey: own.key}
		w.ingress("shop", acme.ClusterIssuerAnnotation+": letsencrypt", shop)
		w.after(time.Minute, "shop.test")
		_, err := w.reg.Secrets.Update("default", "shop", func(s *corev1.Secret) error { s.Data = data; return nil })
		testkit.Must(t, err)
		w.after(day)
		w.expectProblem("")
		w.after(59*day + 30*time.Minute)
		w.expectProblem("never overwrites")
		if err := w.c.save(types.NamespacedName{Namespace: "default", Name: "shop"}, w.certificate("x")); err == nil {
			t.Error("an order that was under way replaced the Secret")
		}
		if w.chain("shop") != string(own.chain) {
			t.Error("the Secret was overwritten")
		}
		testkit.Must(t, w.reg.Secrets.Delete("default", "shop", metav1.DeleteOptions{}))
		w.after(time.Minute, "shop.test")
	})
}

func TestPrivateHostsAreNotMadeKnown(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ingress("a", "", "ingressClassName: nginx-internal, tls: [{hosts: [a.test], secretName: a}]")
		w.ingress("b", acme.ClusterIssuerAnnotation+": own", "tls: [{hosts: [b.test], secretName: b}]")
		w.ingress("c", "", "tls: [{hosts: [c.test], secretName: c}]")
		w.ingress("d", acme.IssuerAnnotation+": public", "tls: [{hosts: [d.test], secretName: d}]")
		const start = "{apiVersion: cert-manager.io/v1, kind: "
		w.create(start + "ClusterIssuer, metadata: {name: own}, spec: {selfSigned: {}}}")
		w.create(start + "Issuer, metadata: {name: public}, spec: {acme: {server: 'https://unused.test'}}}")
		w.create(start + "Certificate, metadata: {name: c}, " +
			"spec: {secretName: c, issuerRef: {kind: ClusterIssuer, name: own}}}")
		w.after(time.Minute, "d.test")
		w.expectProblem("ClusterIssuer own is not an ACME issuer")
	})
}
