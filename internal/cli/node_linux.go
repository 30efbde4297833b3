package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func init() { register(newNodeCommand) }

func newNodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Fail and recover logical nodes",
		Example: `  evenkeel node fail node-2
  evenkeel node recover node-2`,
		Args: cobra.NoArgs,
		RunE: showHelp,
	}
	cmd.AddCommand(
		newNodeSwitch("fail", "Kill a node's containers, as if its machine had died", `"true"`, "failed"),
		newNodeSwitch("recover", "Bring a failed node back", "null", "recovered"),
	)
	return cmd
}

func newNodeSwitch(verb, short, annotationJSON, outcome string) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " NODE", Short: short, Example: "  evenkeel node " + verb + " node-2", Args: cobra.ExactArgs(1),
	}
	dataDir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		local, err := findCluster(dataDir)
		if err != nil {
			return err
		}
		patch := `{"metadata":{"annotations":{"` + kube.FailedAnnotation + `":` + annotationJSON + `}}}`
		node, err := local.Client.CoreV1().Nodes().Patch(cmd.Context(),
			args[0], types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "node/%s %s\n", node.Name, outcome)
		}
		return err
	}
	return cmd
}
