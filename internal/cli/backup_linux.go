package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/cluster/backup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

func init() { register(newBackupCommand, newRestoreCommand) }

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the cluster's objects and keys to an archive",
		Long: `Write the cluster's objects and keys to an archive, or to standard output for -.
The cluster may be running. The archive holds every Secret and the keys: keep it private.`,
		Example: `  evenkeel backup cluster.tar.gz
  evenkeel backup --claims cluster.tar.gz`,
		Args: cobra.ExactArgs(1),
	}
	claims := cmd.Flags().Bool("claims", false, "include the data of PersistentVolumeClaims")
	runAsOwner(cmd, func(dir cluster.Dir, path string) error {
		if path == "-" {
			return backup.Write(cmd.Context(), cmd.OutOrStdout(), dir, *claims, backupWarnings(cmd))
		}
		// An earlier backup is replaced only by a whole one.
		draft, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		err = backup.Write(cmd.Context(), draft, dir, *claims, backupWarnings(cmd))
		if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
			return errors.Join(err, os.Remove(draft.Name()))
		}
		return os.Rename(draft.Name(), path)
	})
	return cmd
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Unpack a backup into a new or empty data directory",
		Example: "  evenkeel restore cluster.tar.gz --data-dir /srv/evenkeel",
		Args:    cobra.ExactArgs(1),
	}
	runAsOwner(cmd, func(dir cluster.Dir, path string) error {
		archive := cmd.InOrStdin()
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			archive = file
		}
		if err := backup.Restore(archive, dir, backupWarnings(cmd)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored. Start it with: evenkeel up --data-dir %s\n", shellQuote(string(dir)))
		return nil
	})
	return cmd
}

func backupWarnings(cmd *cobra.Command) backup.Warn {
	return func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", textsafe.Line(message)) }
}

// runAsOwner runs a command where it can handle the files of every user in a container.
func runAsOwner(cmd *cobra.Command, run func(dir cluster.Dir, path string) error) {
	dataDir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if os.Geteuid() != 0 {
			return repeatAsRoot(cmd)
		}
		dir, err := dataDir()
		if err != nil {
			return err
		}
		return run(cluster.Dir(dir), args[0])
	}
}

// repeatAsRoot runs this command line again as root of a user namespace.
func repeatAsRoot(cmd *cobra.Command) error {
	code, err := keeper.RunAsRoot(cmd.Context(), os.Args[1:], cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	if err == nil && code != 0 {
		return exitStatus(code)
	}
	return err
}
