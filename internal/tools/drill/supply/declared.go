package supply

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// declaration is a Secret that an operator would make from a custom resource.
type declaration struct {
	name       string
	secretType corev1.SecretType
	// values has the keys that the resource names. An empty value is to be made up.
	values map[string]string
	// open is set if the Secret can have keys that the resource does not name.
	open bool
	// hosts are the names that a certificate is for.
	hosts []string
}

// declarers read the custom resources that stand for a Secret, by group and kind.
var declarers = map[string]func(document []byte) (declaration, error){
	"ExternalSecret.external-secrets.io": readExternalSecret,
	"SealedSecret.bitnami.com":           readSealedSecret,
	"Certificate.cert-manager.io":        readCertificate,
}

type secretTemplate struct {
	Metadata     metav1.ObjectMeta `json:"metadata"`
	Type         corev1.SecretType `json:"type"`
	Data         map[string]string `json:"data"`
	MergePolicy  string            `json:"mergePolicy"`
	TemplateFrom []json.RawMessage `json:"templateFrom"`
}

var templateAction = regexp.MustCompile(`(?s){{.*?}}`)

// fill keeps the text around a template's actions, which is often a URL with the production host in it.
func (t secretTemplate) fill(values map[string]string) {
	for name, text := range t.Data {
		values[name] = templateAction.ReplaceAllString(text, placeholder)
		if strings.TrimSpace(values[name]) == placeholder {
			values[name] = ""
		}
	}
}

func readExternalSecret(document []byte) (declaration, error) {
	var resource struct {
		Spec struct {
			Target struct {
				Name           string         `json:"name"`
				CreationPolicy string         `json:"creationPolicy"`
				Template       secretTemplate `json:"template"`
			} `json:"target"`
			Data []struct {
				SecretKey string `json:"secretKey"`
			} `json:"data"`
			DataFrom []json.RawMessage `json:"dataFrom"`
		} `json:"spec"`
	}
	err := json.Unmarshal(document, &resource)
	target, template := resource.Spec.Target, resource.Spec.Target.Template
	d := declaration{name: target.Name, secretType: template.Type, values: map[string]string{}}
	d.open = len(template.TemplateFrom) > 0 || target.CreationPolicy == "Merge" || target.CreationPolicy == "None"
	// A template's keys take the place of those that are fetched.
	if len(template.Data) == 0 || template.MergePolicy == "Merge" {
		d.open = d.open || len(resource.Spec.DataFrom) > 0
		for _, entry := range resource.Spec.Data {
			d.values[entry.SecretKey] = ""
		}
	}
	template.fill(d.values)
	return d, err
}

func readSealedSecret(document []byte) (declaration, error) {
	var resource struct {
		Spec struct {
			EncryptedData map[string]string `json:"encryptedData"`
			Template      secretTemplate    `json:"template"`
		} `json:"spec"`
	}
	err := json.Unmarshal(document, &resource)
	template := resource.Spec.Template
	d := declaration{name: template.Metadata.Name, secretType: template.Type, values: map[string]string{}}
	for name := range maps.Keys(resource.Spec.EncryptedData) {
		d.values[name] = ""
	}
	d.open = len(d.values) == 0
	template.fill(d.values)
	return d, err
}

func readCertificate(document []byte) (declaration, error) {
	var resource struct {
		Spec struct {
			SecretName string   `json:"secretName"`
			CommonName string   `json:"commonName"`
			DNSNames   []string `json:"dnsNames"`
		} `json:"spec"`
	}
	err := json.Unmarshal(document, &resource)
	spec := resource.Spec
	// Key stores and other formats add keys of their own.
	return declaration{
		name: spec.SecretName, secretType: corev1.SecretTypeTLS, open: true,
		values: map[string]string{corev1.ServiceAccountRootCAKey: ""},
		hosts:  append(spec.DNSNames, cmp.Or(spec.CommonName, placeholder)),
	}, err
}
