package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/google/nftables"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/oci"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/process"
)

const trialPod = "doctor"

// Inside runs the checks that need a keeper, as its server, and writes them to out.
func Inside(ctx context.Context, out io.Writer) error {
	client, err := keeper.Connect()
	if err != nil {
		return err
	}
	containers, err := startSandbox(ctx, client)
	checks := []Check{Check{
		Name:   "pod-network",
		Status: Broken,
		Effect: "no pod can start",
		Remedy: "load the kernel's modules: `sudo modprobe -a bridge veth`",
	}.outcome("a bridge and veth pairs work", err)}
	if err == nil {
		checks = append(checks, Check{
			Name: "process-runtime", Status: Limited, Effect: "`--runtime process`, `--local` and `evenkeel demo` fail",
		}.outcome("a container ran", runContainer(ctx, containers)))
	}
	checks = append(checks,
		Check{
			Name:   "egress",
			Status: Limited,
			Effect: "pods cannot reach the outside",
			Remedy: "load the kernel's modules: `sudo modprobe -a nf_tables nft_chain_nat nft_redir`",
		}.outcome("nftables works in the cluster's network", tryNAT()),
		checkOverlay(client.DataDir()))
	if _, noLauncher := oci.FindLauncher(); err == nil && noLauncher == nil {
		checks = append(checks, checkImages(ctx, containers, client))
	}
	return json.NewEncoder(out).Encode(append(checks, cgroupChecks(client.Info().Cgroup)...))
}

func startSandbox(ctx context.Context, client *keeper.Client) (*driver.Driver, error) {
	network, err := podnet.Open()
	if err != nil {
		return nil, err
	}
	containers, err := driver.New(ctx, driver.Config{
		Keeper: client, DataDir: client.DataDir(), Network: network,
		Backends: map[runtime.Kind]driver.Backend{
			runtime.Process: process.New(client.DataDir()), runtime.OCI: oci.New(),
		},
	})
	if err == nil {
		_, err = containers.StartSandbox(ctx, runtime.SandboxSpec{PodUID: trialPod, Hostname: trialPod})
	}
	return containers, err
}

func runContainer(ctx context.Context, containers *driver.Driver) error {
	id := runtime.ContainerID{PodUID: trialPod, Name: "version"}
	if _, err := containers.Start(ctx, runtime.ContainerSpec{
		ID: id, Kind: runtime.Process, Argv: []string{"evenkeel", "version"}, Security: runtime.Security{Seccomp: true},
	}); err != nil {
		return err
	}
	exit, err := containers.Wait(ctx, id)
	if err != nil || exit.Code == 0 {
		return err
	}
	var output strings.Builder
	_ = containers.Logs(ctx, id, runtime.LogOptions{LimitBytes: 500}, &output)
	return fmt.Errorf("a container exited with status %d: %s", exit.Code, strings.TrimSpace(output.String()))
}

func tryNAT() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Name: "doctor", Family: nftables.TableFamilyIPv4})
	conn.AddChain(&nftables.Chain{
		Name:     "nat",
		Table:    table,
		Type:     nftables.ChainTypeNAT,
		Hooknum:  nftables.ChainHookPrerouting,
		Priority: nftables.ChainPriorityNATDest,
	})
	return conn.Flush()
}

func cgroupChecks(group cgroup.Group) []Check {
	version := "cgroup v1"
	if group.V2 {
		version = "cgroup v2"
	}
	remedy := cgroup.Remedy
	if !hasSystemd() {
		remedy = "give evenkeel a writable cgroup that no other process is in: in a container, use --privileged, " +
			"and with cgroup v2 make evenkeel its only process"
	}
	var checks []Check
	for _, need := range []struct {
		controller cgroup.Controller
		effect     string
	}{
		{cgroup.Memory, "memory limits are not enforced, so nothing is OOMKilled"},
		{cgroup.CPU, "CPU limits are not enforced, and drills cannot throttle a pod"},
		{cgroup.PIDs, "a pod can fork without end"},
	} {
		var err error
		if !group.Has(need.controller) {
			err = errors.New("this controller is not delegated to evenkeel")
		}
		check := Check{
			Name: "cgroup-" + string(need.controller), Status: Limited, Effect: need.effect, Remedy: remedy,
		}
		checks = append(checks, check.outcome(version, err))
	}
	return checks
}
