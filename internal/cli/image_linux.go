package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

func init() { register(newImageCommand) }

func newImageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Manage the images that all your clusters share",
		Example: `  docker save myapp:dev | evenkeel image load
  evenkeel image pull nginx:1.25
  evenkeel image prune --all`,
		Args: cobra.NoArgs,
		RunE: showHelp,
	}
	cmd.AddCommand(newImageLoadCommand(), newImagePullCommand(),
		newImageListCommand(), newImageRemoveCommand(), newImagePruneCommand())
	return cmd
}

// changingImages runs a command that writes the store. An ordinary user runs it again
// in a user namespace, since only there can files be given to the image's other users.
func changingImages(
	run func(ctx context.Context, cmd *cobra.Command, store *image.Store, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		// A second signal ends a read that nothing else can interrupt.
		context.AfterFunc(ctx, stop)
		if os.Geteuid() != 0 {
			cmd.SetContext(ctx)
			return repeatAsRoot(cmd)
		}
		store, err := image.Open("", image.Options{})
		if err != nil {
			return err
		}
		return run(ctx, cmd, store, args)
	}
}

func newImageLoadCommand() *cobra.Command {
	var name string
	var output *string
	cmd := &cobra.Command{
		Use:   "load [ARCHIVE...]",
		Short: "Add images from Docker or OCI archives, or from standard input",
		Example: `  docker save myapp:dev | evenkeel image load
  evenkeel image load --name myapp:dev image.tar`,
		RunE: changingImages(func(ctx context.Context, cmd *cobra.Command, store *image.Store, files []string) error {
			if name != "" && len(files) > 1 {
				return fmt.Errorf("--name names one image, and there are %d archives", len(files))
			}
			if len(files) == 0 {
				files = []string{"-"}
			}
			names := []string{}
			stored := func(name string) { fmt.Fprintln(cmd.OutOrStdout(), "Loaded", name) }
			if *output == "json" {
				stored = func(name string) { names = append(names, name) }
			}
			for _, file := range files {
				if err := loadImageArchive(ctx, cmd, store, file, name, stored); err != nil {
					return err
				}
			}
			if *output == "json" {
				return printJSON(cmd.OutOrStdout(), names)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "store the archive's one image under this name")
	output = addOutputFlag(cmd, "text", "json")
	return cmd
}

func loadImageArchive(
	ctx context.Context, cmd *cobra.Command, store *image.Store, file, name string, stored func(string),
) error {
	archive := cmd.InOrStdin()
	if file == "-" {
		file = "standard input"
		if f, ok := archive.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
			return fmt.Errorf("name an archive, or pipe one in: `docker save IMAGE | %s`", cmd.CommandPath())
		}
	} else {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		archive = f
	}
	loaded, err := store.Load(ctx, archive, name)
	for _, img := range loaded {
		stored(img.Name)
	}
	if err != nil {
		return fmt.Errorf("load %s: %w", file, err)
	}
	return nil
}

func newImagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pull IMAGE...",
		Short:   "Download images, with your Docker login",
		Example: "  evenkeel image pull nginx:1.25 redis:7",
		Args:    cobra.MinimumNArgs(1),
		RunE: changingImages(func(ctx context.Context, cmd *cobra.Command, store *image.Store, refs []string) error {
			for _, ref := range refs {
				img, err := store.Pull(ctx, ref, nil, func(p image.Progress) {
					fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s of %s\n", ref, imageBytes(p.Done), imageBytes(p.Total))
				})
				if err != nil {
					return fmt.Errorf("pull %s: %w", ref, err)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Pulled %s (%s)\n", img.Name, img.Digest)
			}
			return nil
		}),
	}
}

// listedImage is an element of `image list -o json`.
type listedImage struct {
	Name   string    `json:"name"`
	ID     string    `json:"id"`
	Digest string    `json:"digest"`
	Size   int64     `json:"size"`
	Stored time.Time `json:"stored"`
	InUse  bool      `json:"inUse"`
}

func newImageListCommand() *cobra.Command {
	var output *string
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the stored images",
		Example: "  evenkeel image list\n  evenkeel image list -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := image.Open("", image.Options{})
			if err != nil {
				return err
			}
			images, err := store.List()
			if err != nil {
				return err
			}
			if *output == "json" {
				return printImagesJSON(cmd, images)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "NAME\tID\tSIZE\tAGE\tIN USE")
			for _, img := range images {
				inUse := "no"
				if image.InUse(img) {
					inUse = "yes"
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", textsafe.Line(img.Name), img.ShortID(),
					imageBytes(img.Size), duration.HumanDuration(time.Since(img.Stored)), inUse)
			}
			return table.Flush()
		},
	}
	output = addOutputFlag(cmd, "text", "json")
	return cmd
}

func printImagesJSON(cmd *cobra.Command, images []image.Image) error {
	list := struct {
		Images []listedImage `json:"images"`
	}{[]listedImage{}}
	for _, img := range images {
		list.Images = append(list.Images, listedImage{
			img.Name, img.ID, img.Digest, img.Size, img.Stored, image.InUse(img),
		})
	}
	return printJSON(cmd.OutOrStdout(), list)
}

func newImageRemoveCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "rm IMAGE...",
		Short:   "Remove images, by name or by ID",
		Example: "  evenkeel image rm myapp:dev",
		Args:    cobra.MinimumNArgs(1),
		RunE: changingImages(func(ctx context.Context, cmd *cobra.Command, store *image.Store, refs []string) error {
			removed, err := store.Remove(ctx, refs, force)
			return printRemovedImages(cmd, removed, err)
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false,
		"remove the name even if a container uses the image; the container keeps its files")
	return cmd
}

func newImagePruneCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Remove untagged images that no container uses, and what failed pulls left",
		Example: "  evenkeel image prune\n  evenkeel image prune --all",
		Args:    cobra.NoArgs,
		RunE: changingImages(func(ctx context.Context, cmd *cobra.Command, store *image.Store, _ []string) error {
			removed, err := store.Prune(ctx, all)
			return printRemovedImages(cmd, removed, err)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "remove tagged images too")
	return cmd
}

func printRemovedImages(cmd *cobra.Command, removed image.Removed, err error) error {
	for _, name := range removed.Names {
		fmt.Fprintln(cmd.OutOrStdout(), "Removed", textsafe.Line(name))
	}
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), "Freed", imageBytes(removed.Bytes))
	}
	return err
}

func imageBytes(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1f GB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(n)/1e6)
	}
	return fmt.Sprintf("%.1f kB", float64(n)/1e3)
}
