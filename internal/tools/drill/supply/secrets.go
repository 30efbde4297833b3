package supply

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// placeholder is the value of a key whose real one is not in the files.
const placeholder = "evenkeel-placeholder"

// wanted is a Secret that is to be made up.
type wanted struct {
	declaration
	key key
	// origin is the resource that declares it, or else the first pod that reads it.
	origin   source
	declared bool
}

// planSecrets makes up the Secrets that the files do not hold, and refuses the ConfigMaps.
func (p *planner) planSecrets() error {
	secrets := p.declaredSecrets()
	for _, pod := range p.pods {
		for _, use := range manifest.Uses(pod.spec, pod.path) {
			secrets = p.planUse(pod, use, secrets)
		}
	}
	for _, secret := range secrets {
		if err := p.supplySecret(secret); err != nil {
			return err
		}
	}
	p.planPullSecrets()
	return nil
}

func (p *planner) declaredSecrets() (secrets []*wanted) {
	for _, s := range p.sources {
		read := declarers[s.object.GetObjectKind().GroupVersionKind().GroupKind().String()]
		if read == nil {
			continue
		}
		d, err := read(s.JSON)
		k := key{"Secret", s.Namespace(), cmp.Or(d.name, s.object.GetName())}
		if faults := validation.IsDNS1123Subdomain(k.name); err == nil && len(faults) > 0 {
			err = fmt.Errorf("%q is not a name", k.name)
		}
		for name := range d.values {
			if len(validation.IsConfigMapKey(name)) > 0 {
				err = fmt.Errorf("%q is not a key", name)
			}
		}
		if err != nil {
			p.refuse(s, field.NewPath("spec"), "does not say which Secret it makes (%v); correct it", err)
			continue
		}
		if at := slices.IndexFunc(secrets, func(w *wanted) bool { return w.key == k }); at >= 0 {
			maps.Copy(secrets[at].values, d.values)
			secrets[at].open = secrets[at].open || d.open
			continue
		}
		// The operator adds its keys to a Secret that the files hold. One from a stand-in has the user's own values.
		if holder, held := p.held[k]; held {
			if p.isStandIn(holder) {
				continue
			}
			d.secretType = holder.object.(*corev1.Secret).Type
			for _, name := range keysOf(holder.object) {
				d.values[name] = ""
			}
		}
		secrets = append(secrets, &wanted{declaration: d, key: k, origin: s, declared: true})
	}
	return secrets
}

// planUse sees to one of a pod's references, and returns the Secrets to make up.
func (p *planner) planUse(pod podSource, use manifest.Use, secrets []*wanted) []*wanted {
	k := key{use.Kind, pod.Namespace(), use.Name}
	if use.Optional || k == (key{"ConfigMap", k.namespace, kube.RootCAConfigMap}) {
		return secrets
	}
	if at := slices.IndexFunc(secrets, func(w *wanted) bool { return w.key == k }); at >= 0 {
		p.addKeys(secrets[at], pod, use)
		return secrets
	}
	switch {
	case p.madeByJob(k):
	case !p.lacks(k, pod.source):
		p.checkKeys(p.held[k], pod, use)
	case p.misspelt(k, pod, use.At):
	case use.Kind == "ConfigMap":
		p.refuseFor(pod, use.At, "needs the ConfigMap %q in namespace %s, and drill cannot guess its content; add it "+
			"with -f or --stand-in, or mark the reference optional", k.name, k.namespace)
	case !pod.later: // a release that needs a Secret which nothing makes is a fault for the rollout to find
		secret := &wanted{declaration: declaration{values: map[string]string{}, open: true}, key: k, origin: pod.source}
		p.addKeys(secret, pod, use)
		secrets = append(secrets, secret)
	}
	return secrets
}

func (p *planner) addKeys(secret *wanted, pod podSource, use manifest.Use) {
	for _, name := range use.Keys {
		if _, has := secret.values[name]; has {
			continue
		}
		if secret.open {
			secret.values[name] = ""
		} else {
			p.refuseFor(pod, use.At, "reads the key %q of Secret %q, which %s does not give it; add the key there",
				name, use.Name, secret.origin.Name())
		}
	}
	// What an application expects in a directory of certificates is not written anywhere.
	named := strings.Contains(use.Name, "tls") || strings.Contains(use.Name, "cert")
	if use.Mounted && len(use.Keys) == 0 && named && secret.open {
		secret.values[corev1.TLSCertKey], secret.values[corev1.TLSPrivateKeyKey] = "", ""
	}
}

func keysOf(object kube.Object) []string {
	switch o := object.(type) {
	case *corev1.Secret:
		return slices.AppendSeq(slices.Collect(maps.Keys(o.Data)), maps.Keys(o.StringData))
	case *corev1.ConfigMap:
		return slices.AppendSeq(slices.Collect(maps.Keys(o.Data)), maps.Keys(o.BinaryData))
	default:
		return nil
	}
}

func (p *planner) checkKeys(holder source, pod podSource, use manifest.Use) {
	// The cluster fills in a token.
	if secret, is := holder.object.(*corev1.Secret); is && secret.Type == corev1.SecretTypeServiceAccountToken {
		return
	}
	for _, name := range use.Keys {
		if !slices.Contains(keysOf(holder.object), name) {
			p.refuseFor(pod, use.At, "reads the key %q of %s, which has none of that name; add the key at %s, "+
				"or mark the reference optional", name, holder.Name(), holder.Place())
		}
	}
}

// madeByJob reports whether a Job may write the object, as one that makes a webhook's certificate does.
// A placeholder would be in its way.
func (p *planner) madeByJob(k key) bool {
	resource := strings.ToLower(k.kind) + "s"
	allows := func(rule rbacv1.PolicyRule) bool {
		writes := slices.ContainsFunc(rule.Verbs, func(verb string) bool {
			return slices.Contains([]string{"create", "update", "patch", "*"}, verb)
		})
		covers := slices.Contains(rule.Resources, resource) || slices.Contains(rule.Resources, "*")
		return writes && covers
	}
	granted := slices.ContainsFunc(p.sources, func(s source) bool {
		switch role := s.object.(type) {
		case *rbacv1.Role:
			return slices.ContainsFunc(role.Rules, allows)
		case *rbacv1.ClusterRole:
			return slices.ContainsFunc(role.Rules, allows)
		default:
			return false
		}
	})
	return granted && slices.ContainsFunc(p.pods, func(pod podSource) bool {
		_, isJob := pod.object.(*batchv1.Job)
		reads := slices.ContainsFunc(manifest.Uses(pod.spec, pod.path), func(use manifest.Use) bool {
			return use.Kind == k.kind && use.Name == k.name
		})
		return isJob && !reads && p.tellsOf(pod, k.name)
	})
}

// tellsOf reports whether a pod's command, environment, scripts or settings have a name in them.
func (p *planner) tellsOf(pod podSource, name string) bool {
	for c := range kube.Containers(pod.spec) {
		told := slices.Concat(c.Command, c.Args)
		for _, variable := range c.Env {
			told = append(told, variable.Value)
		}
		if mentions(told, name) {
			return true
		}
	}
	return slices.ContainsFunc(manifest.Uses(pod.spec, pod.path), func(use manifest.Use) bool {
		switch o := p.held[key{use.Kind, pod.Namespace(), use.Name}].object.(type) {
		case *corev1.ConfigMap:
			return mentions(slices.Collect(maps.Values(o.Data)), name)
		case *corev1.Secret:
			told := slices.Collect(maps.Values(o.StringData))
			for _, value := range o.Data {
				told = append(told, string(value))
			}
			return mentions(told, name)
		default:
			return false
		}
	})
}

// requiredKeys are those without which the API refuses a Secret of a type.
var requiredKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey},
	corev1.SecretTypeBasicAuth:        {corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
}

const noLogins = `{"auths":{}}`

func (p *planner) supplySecret(w *wanted) error {
	for _, name := range requiredKeys[w.secretType] {
		w.values[name] = ""
	}
	made := map[string]string{corev1.DockerConfigJsonKey: noLogins, corev1.DockerConfigKey: "{}"}
	names := slices.Sorted(maps.Keys(w.values))
	certificateKeys := []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, corev1.ServiceAccountRootCAKey}
	if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(certificateKeys, name) }) {
		chain, private, err := cert.GenerateSelfSignedCertKey(placeholder, nil, w.hosts)
		if err != nil {
			return fmt.Errorf("make a certificate for Secret %s: %w", w.key.name, err)
		}
		made[corev1.TLSCertKey], made[corev1.TLSPrivateKeyKey] = string(chain), string(private)
		made[corev1.ServiceAccountRootCAKey] = string(chain)
	}
	secret := &corev1.Secret{Type: w.secretType, Data: map[string][]byte{}}
	for name, value := range w.values {
		secret.Data[name] = []byte(cmp.Or(value, made[name], placeholder))
	}
	detail := "an empty placeholder"
	if len(names) > 0 {
		detail = "a placeholder with the keys " + strings.Join(names, ", ")
	}
	if w.declared {
		detail += ", for " + w.origin.Name()
	} else {
		detail += ", for " + w.origin.Name() + "; nothing in the files makes it, so production must have it already"
	}
	if namespace := (key{"Namespace", "", w.key.namespace}); p.missing(namespace, w.origin) {
		p.supply(namespace, &corev1.Namespace{}, Item{Detail: "for " + w.origin.Name()})
	}
	p.supply(w.key, secret, Item{Detail: detail, Placeholder: p.isRead(w.key)})
	return nil
}

func (p *planner) isRead(secret key) bool {
	return slices.ContainsFunc(p.pods, func(pod podSource) bool {
		_, reads := manifest.SecretNames(pod.spec)[secret.name]
		return reads && pod.Namespace() == secret.namespace
	})
}

func (p *planner) planPullSecrets() {
	for _, pod := range p.pods {
		references := pod.spec.ImagePullSecrets
		account := p.held[key{"ServiceAccount", pod.Namespace(), cmp.Or(pod.spec.ServiceAccountName, "default")}]
		if own, is := account.object.(*corev1.ServiceAccount); is && len(references) == 0 {
			references = own.ImagePullSecrets
		}
		for _, reference := range references {
			k := key{"Secret", pod.Namespace(), reference.Name}
			if !p.missing(k, pod.source) || len(validation.IsDNS1123Subdomain(k.name)) > 0 {
				continue
			}
			p.supply(k, &corev1.Secret{
				Type: corev1.SecretTypeDockerConfigJson,
				Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(noLogins)},
			}, Item{Detail: "a pull secret with no login, for " + pod.Name() + "; pulls use this machine's logins"})
		}
	}
}
