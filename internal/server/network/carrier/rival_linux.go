package carrier

import (
	"context"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
)

// rivalCheck is how often a carrier that no server feeds looks for a server that carries the traffic itself.
const rivalCheck = 500 * time.Millisecond

// yieldToFirstRelease retires the carrier when the cluster has gone back to a server that knows nothing of carriers.
// The two would share the listening sockets, and this one's routes and rules would never change again.
func (c *Carrier) yieldToFirstRelease(client *keeper.Client) {
	for sightings := 0; !c.isRetired(); {
		time.Sleep(rivalCheck)
		sightings++
		if c.feeders.Load() > 0 || !serverHoldsDNS(client) {
			sightings = 0
		}
		// Any server holds the socket for a moment, as it binds it.
		if sightings == 2 {
			c.config.Logger.Warn("the server carries the traffic itself, so the carrier ends")
			c.Retire(0)
		}
	}
}

func serverHoldsDNS(client *keeper.Client) bool {
	udp, _ := DNSSockets()
	file, err := client.Listen(context.Background(), udp.Network, udp.Address, udp.OnHost)
	if err != nil {
		return false
	}
	defer file.Close()
	socket, err := file.Stat()
	return err == nil && client.OtherServers().Hold(socket)
}
