package image

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
)

// authorities returns the system's with those of the registry's caFile and of Docker's certs.d,
// or nil if there are only the system's.
func (c config) authorities(host string) (*x509.CertPool, error) {
	var added []byte
	if file := c.Registries[host].CAFile; file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("%s: registries[%s].caFile: %w", c.file, host, err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s: registries[%s].caFile: %s holds no PEM certificate", c.file, host, file)
		}
		added = append(pem, '\n')
	}
	bases := []string{"/etc"}
	if own, err := os.UserConfigDir(); err == nil {
		bases = append(bases, own)
	}
	for _, base := range bases {
		dir := filepath.Join(base, "docker", "certs.d", host)
		entries, _ := os.ReadDir(dir) // most registries have none
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".crt" {
				pem, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // without it, the pull's error says what to do
				added = append(append(added, pem...), '\n')
			}
		}
	}
	if added == nil {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(added)
	return roots, nil
}
