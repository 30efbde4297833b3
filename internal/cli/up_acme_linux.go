package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

const maxCAFile = 1 << 20

func (up *upCommand) addACMEFlags(flags *pflag.FlagSet) {
	flags.StringVar(&up.given.ACMEEmail, "acme-email", "",
		"get and renew certificates under this `address`, which accepts the authority's terms")
	flags.StringVar(&up.given.ACMEDirectory, "acme-directory", "",
		"the `URL` of the ACME authority's directory (default Let's Encrypt's)")
	flags.StringVar(&up.acmeCAFile, "acme-ca", "", "a PEM `file` of the CA to trust for --acme-directory")
}

// settleACME takes options that have the last up's flags in them.
func (up *upCommand) settleACME(options *cluster.Options) error {
	namesAuthority := up.given.ACMEDirectory != "" || up.acmeCAFile != ""
	if namesAuthority && options.ACMEEmail == "" {
		return errors.New("--acme-directory and --acme-ca need --acme-email, which turns automatic certificates on")
	}
	if up.acmeCAFile == "" {
		return nil
	}
	roots, err := readCAFile(up.acmeCAFile)
	if err != nil {
		return fmt.Errorf("--acme-ca %s: %w", up.acmeCAFile, err)
	}
	options.ACMECA = string(roots)
	return nil
}

// readCAFile returns the certificates alone, since they are kept with the cluster's settings.
func readCAFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxCAFile+1))
	if err != nil {
		return nil, err
	}
	roots, err := cert.ParseCertsPEM(text)
	if err != nil || len(text) > maxCAFile {
		return nil, errors.New("give a file of at most 1 MiB with the CA's certificate in PEM")
	}
	return cert.EncodeCertificates(roots...)
}
