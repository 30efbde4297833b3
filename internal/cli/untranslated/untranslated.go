// Package untranslated keeps kubectl from unpacking its translations, unless kubectl is what runs.
// That would take a third of every command's start, and 4 MB.
//
// It is a package of its own because it must be initialised before kubectl's commands:
// Go takes the first by import path of those whose imports are ready.
package untranslated

import (
	"os"

	"k8s.io/kubectl/pkg/util/i18n"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "kubectl" {
		_ = i18n.SetLoadTranslationsFunc(func() error { return nil }) // too late is only slower
	}
}
