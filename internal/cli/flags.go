package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
)

// addDataDirFlag adds --data-dir, and returns what resolves it to an absolute path.
func addDataDirFlag(cmd *cobra.Command) func() (string, error) {
	given := cmd.Flags().String("data-dir", "",
		"the cluster's `directory` (default $"+cluster.DirVariable+", or $XDG_STATE_HOME/evenkeel)")
	return func() (string, error) {
		dir, err := cluster.ChooseDir(*given)
		return string(dir), err
	}
}

// addRuntimeFlags adds the flags that `up` and `drill` share, with options' values as their defaults.
func addRuntimeFlags(cmd *cobra.Command, options *cluster.Options) {
	flags := cmd.Flags()
	flags.IntVar(&options.Nodes, "nodes", options.Nodes, "`number` of logical nodes")
	flags.StringVar(&options.Runtime, "runtime", options.Runtime,
		"how containers run: oci (images) or process (programs of this host)")
	flags.Var(localFlag{&options.Local}, "local", "run a program of this host in place of an image (repeatable)")
	flags.StringVar(&options.Traffic, "traffic", options.Traffic,
		"safe closes Kubernetes' shutdown races; kubernetes keeps them")
	flags.DurationVar(&options.EndpointLag, "endpoint-lag", options.EndpointLag,
		"how long a route outlives its pod under --traffic kubernetes")
}

// localFlag collects --local IMAGE[=PROGRAM].
type localFlag struct{ programs *map[string]string }

func (localFlag) String() string { return "" }
func (localFlag) Type() string   { return "IMAGE[=PROGRAM]" }

func (f localFlag) Set(value string) error {
	image, program, _ := strings.Cut(value, "=")
	if image == "" {
		return fmt.Errorf("name an image, as in myapp:1=./myapp")
	}
	// The server has another working directory.
	if strings.ContainsRune(program, filepath.Separator) {
		var err error
		if program, err = filepath.Abs(program); err != nil {
			return err
		}
		if _, err := os.Stat(program); err != nil {
			return fmt.Errorf("%w; build the program first", err)
		}
	}
	if *f.programs == nil {
		*f.programs = map[string]string{}
	}
	(*f.programs)[image] = program
	return nil
}

// choiceFlag is a string flag with a fixed set of values.
type choiceFlag struct {
	value   *string
	choices []string
}

func (f choiceFlag) String() string { return *f.value }
func (f choiceFlag) Type() string   { return strings.Join(f.choices, "|") }

func (f choiceFlag) Set(value string) error {
	if !slices.Contains(f.choices, value) {
		return fmt.Errorf("choose one of %s", strings.Join(f.choices, ", "))
	}
	*f.value = value
	return nil
}

// addOutputFlag adds -o, whose default is the first format.
func addOutputFlag(cmd *cobra.Command, formats ...string) *string {
	format := formats[0]
	cmd.Flags().VarP(choiceFlag{&format, formats}, "output", "o", "output format")
	return &format
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
