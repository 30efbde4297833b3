package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/settings"
)

// settingsFlags choose the settings file of drill and lint.
type settingsFlags struct {
	path   string
	ignore bool
}

func addSettingsFlags(cmd *cobra.Command) *settingsFlags {
	var f settingsFlags
	cmd.Flags().StringVar(&f.path, "settings", "",
		"read the settings in this `file` (default "+settings.FileName+", unless manifests are named)")
	cmd.Flags().BoolVar(&f.ignore, "no-settings", false, "do not read "+settings.FileName)
	return &f
}

// read returns nil if there are no settings to use. A command line that names manifests means the same in any
// directory, so it reads only a file that it names too.
func (f *settingsFlags) read(cmd *cobra.Command, namesManifests bool) (*settings.File, error) {
	switch {
	case f.ignore && f.path != "":
		return nil, errors.New("give --settings or --no-settings, not both")
	case f.ignore:
		return nil, nil
	case f.path != "":
		file, err := settings.Read(f.path)
		return announceSettings(cmd, file), err
	}
	// A pipe of that name would block for ever.
	if info, err := os.Stat(settings.FileName); err != nil || !info.Mode().IsRegular() {
		const misnamed = "evenkeel.yml"
		if _, err := os.Stat(misnamed); err == nil && !namesManifests {
			fmt.Fprintf(cmd.ErrOrStderr(), "note: %s is not used; rename it to %s, or add --settings %[1]s\n",
				misnamed, settings.FileName)
		}
		return nil, nil
	}
	file, err := settings.Read(settings.FileName)
	switch {
	case errors.Is(err, settings.ErrManifest):
		return nil, nil
	case namesManifests:
		fmt.Fprintf(cmd.ErrOrStderr(), "note: %s is not used, since the command names manifests; "+
			"add --settings %[1]s to use it\n", settings.FileName)
		return nil, nil
	}
	return announceSettings(cmd, file), err
}

func announceSettings(cmd *cobra.Command, file *settings.File) *settings.File {
	if file != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "using the settings in", textsafe.Line(file.Path))
	}
	return file
}
