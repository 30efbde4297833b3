package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const drainLimitUsage = "how long open connections may stay with the old binary after an upgrade"

func saveDrainLimit(dir cluster.Dir, limit time.Duration) error {
	options, err := dir.Options()
	if err != nil {
		return err
	}
	options.DrainLimit = limit
	if err := options.Validate(); err != nil {
		return err
	}
	return options.Save()
}

func isAccepting(c carrier.Status) bool { return c.DrainingUntil.IsZero() }

// noteCarriers says what a restart has meant for the open connections.
func noteCarriers(out io.Writer, dir cluster.Dir, before []carrier.Status) {
	if !slices.ContainsFunc(before, isAccepting) {
		fmt.Fprintln(out, "The previous server carried the traffic itself, as the first release does, "+
			"so its open connections end within 10 s. Later restarts keep them.")
	}
	local, err := cluster.Find(dir)
	if err != nil {
		return // the restart itself has succeeded
	}
	if after, err := listCarriers(local); err == nil {
		printCarriers(out, after)
	}
}

func listCarriers(local *cluster.Cluster) ([]carrier.Status, error) {
	carriers, err := carrier.List(string(local.Dir))
	carrier.MarkOutdated(carriers, local.ServerPID)
	return carriers, err
}

// printCarriers says nothing of a carrier that is serving as it should.
func printCarriers(out io.Writer, carriers []carrier.Status) {
	draining := 0
	for _, c := range carriers {
		switch {
		case c.Silent:
			fmt.Fprintf(out, "Warning: the carrier in process %d does not answer\n", c.PID)
		case !isAccepting(c):
			draining++
			fmt.Fprintf(out, "Draining    the replaced carrier in process %d has %s, and %s\n",
				c.PID, text.Count(c.Connections, "open connection"), describeDrain(time.Until(c.DrainingUntil)))
		case c.Outdated:
			fmt.Fprintf(out, "Warning: the carrier in process %d is of an earlier binary, and still takes the "+
				"new connections; evenkeel.log says why\n", c.PID)
		}
	}
	switch {
	case !slices.ContainsFunc(carriers, isAccepting):
		fmt.Fprintln(out, "Warning: no carrier process is serving, so connections do not outlive the server; "+
			"run `evenkeel restart`, and see evenkeel.log if that does not help")
	case draining >= carrier.MaxDraining:
		fmt.Fprintf(out, "Warning: %d carriers are draining, which is the most; a newer binary takes over the "+
			"new connections only when one of them has ended\n", draining)
	}
}

func describeDrain(left time.Duration) string {
	if left <= 0 {
		return "is closing them as their requests finish"
	}
	return fmt.Sprintf("closes what is left in %s", max(left.Round(time.Second), time.Second))
}
