package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

func init() { register(newStatusCommand) }

const statusTimeout = 15 * time.Second

// clusterStatus is the output of `status -o json`.
type clusterStatus struct {
	Running    bool               `json:"running"`
	DataDir    string             `json:"dataDir"`
	Kubeconfig string             `json:"kubeconfig,omitempty"`
	API        string             `json:"api,omitempty"`
	KeeperPID  int                `json:"keeperPid,omitempty"`
	ServerPID  int                `json:"serverPid,omitempty"`
	Nodes      int                `json:"nodes,omitempty"`
	Runtime    string             `json:"runtime,omitempty"`
	Traffic    string             `json:"traffic,omitempty"`
	Bind       string             `json:"bind,omitempty"`
	APIBind    string             `json:"apiBind,omitempty"`
	Pods       int                `json:"pods"` // those that have not finished
	ReadyPods  int                `json:"readyPods"`
	Exposures  []cluster.Exposure `json:"exposures"`
	Problems   []ingressProblem   `json:"problems,omitempty"`
	// Carriers are the processes that carry the traffic, the oldest first.
	Carriers []carrier.Status `json:"carriers,omitempty"`
	// Certificates are the automatic ones.
	Certificates []acme.Status `json:"certificates,omitempty"`
	// GatewayProblems are to Gateways and routes what Problems are to Ingresses.
	GatewayProblems []gatewayProblem `json:"gatewayProblems,omitempty"`
}

// ingressProblem is why an Ingress is not served as it was written.
type ingressProblem struct {
	Namespace string `json:"namespace"`
	Ingress   string `json:"ingress"`
	support.Problem
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether the cluster runs, and where its Services are reachable",
		Long:  "Show whether the cluster runs, and where its Services are reachable. The exit code is 1 if it does not run.",
		Example: `  evenkeel status
  evenkeel status -o json`,
		Args: cobra.NoArgs,
	}
	dataDir := addDataDirFlag(cmd)
	format := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := dataDir()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), statusTimeout)
		defer cancel()
		status, err := readStatus(ctx, cluster.Dir(dir))
		if err != nil {
			return err
		}
		if *format == "json" {
			err = printJSON(cmd.OutOrStdout(), status)
		} else {
			err = status.print(cmd.OutOrStdout())
		}
		if err == nil && !status.Running {
			return exitStatus(exitBad)
		}
		return err
	}
	return cmd
}

func readStatus(ctx context.Context, dir cluster.Dir) (clusterStatus, error) {
	status := clusterStatus{DataDir: string(dir), Exposures: []cluster.Exposure{}}
	local, err := cluster.Find(dir)
	if errors.Is(err, cluster.ErrNotRunning) {
		return status, nil
	}
	if err != nil {
		return status, err
	}
	if keeper.IsStopped(local.ServerPID) {
		return status, fmt.Errorf("the server is stopped, as by SIGSTOP, so the API does not answer and a carrier "+
			"that dies is not replaced; run `kill -CONT %d` or `evenkeel restart`", local.ServerPID)
	}
	options, err := dir.Options()
	if err != nil {
		return status, err
	}
	pods, err := local.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return status, fmt.Errorf("the cluster's API does not answer: %w; see %s", err, dir.Log())
	}
	for _, pod := range pods.Items {
		if !kube.IsFinished(&pod) {
			status.Pods++
		}
		if kube.IsReady(&pod) {
			status.ReadyPods++
		}
	}
	// The server that answered may be a newer one than was running a moment ago.
	if local, err = cluster.Find(dir); err != nil {
		return status, err
	}
	status.Running, status.Kubeconfig, status.API = true, dir.Kubeconfig(), local.Config.Host
	status.KeeperPID, status.ServerPID = local.KeeperPID, local.ServerPID
	status.Nodes, status.Runtime, status.Traffic = options.Nodes, options.Runtime, options.Traffic
	status.Bind, status.APIBind = options.Bind, apiListenAddress(options.APIBind, status.API)
	if status.Exposures, err = local.Exposures(ctx); err != nil {
		return status, err
	}
	if status.Carriers, err = listCarriers(local); err != nil {
		return status, err
	}
	if status.Certificates, err = readCertificates(ctx, local); err != nil {
		return status, err
	}
	if status.GatewayProblems, err = readGatewayProblems(ctx, local); err != nil {
		return status, err
	}
	status.Problems, err = readIngressProblems(ctx, local)
	return status, err
}

// apiListenAddress is --api-bind with the port that the API got, since the flag may say 0.
func apiListenAddress(bind, apiURL string) string {
	return bind[:strings.LastIndexByte(bind, ':')+1] + apiURL[strings.LastIndexByte(apiURL, ':')+1:]
}

func readIngressProblems(ctx context.Context, local *cluster.Cluster) (problems []ingressProblem, err error) {
	ingresses, err := local.Client.NetworkingV1().Ingresses("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, ingress := range ingresses.Items {
		for _, problem := range support.ProblemsOf(&ingress) {
			problems = append(problems, ingressProblem{ingress.Namespace, ingress.Name, problem})
		}
	}
	return problems, nil
}

func (s clusterStatus) print(out io.Writer) error {
	if !s.Running {
		_, err := fmt.Fprintf(out, "No cluster is running in %s; start one with `evenkeel up`.\n", s.DataDir)
		return err
	}
	fmt.Fprintf(out, "Running in  %s\nAPI         %s\n", s.DataDir, s.API)
	fmt.Fprintf(out, "Settings    --nodes %d --runtime %s --traffic %s --bind %s --api-bind %s\n",
		s.Nodes, s.Runtime, s.Traffic, s.Bind, s.APIBind)
	fmt.Fprintf(out, "Pods        %d of %d ready\n", s.ReadyPods, s.Pods)
	if err := tabulateExposures(out, s.Exposures); err != nil {
		return err
	}
	printCarriers(out, s.Carriers)
	printCertificates(out, s.Certificates)
	for _, problem := range s.Problems {
		name := inNamespace(problem.Namespace, "ingress/"+problem.Ingress)
		fmt.Fprintf(out, "Warning: %s: %s\n", textsafe.Line(name), textsafe.Line(problem.Message))
	}
	printGatewayProblems(out, s.GatewayProblems)
	return nil
}

func printExposures(ctx context.Context, out io.Writer, local *cluster.Cluster) error {
	exposures, err := local.Exposures(ctx)
	if err != nil {
		return err
	}
	return tabulateExposures(out, exposures)
}

func tabulateExposures(out io.Writer, exposures []cluster.Exposure) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, exposure := range exposures {
		name := inNamespace(exposure.Namespace, strings.ToLower(exposure.Kind)+"/"+exposure.Name)
		fmt.Fprintf(table, "%s\t%s\n", textsafe.Line(name), textsafe.Line(exposure.Describe()))
	}
	return table.Flush()
}
