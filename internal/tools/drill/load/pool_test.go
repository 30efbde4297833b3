package load

import "testing"

// idleConnection is a kept connection that the server leaves open.
type idleConnection struct{ connection }

func (idleConnection) check() condition  { return usable }
func (idleConnection) multiplexed() bool { return false }

func TestKeptConnectionsStayInUseWhileNoneCanBeOpened(t *testing.T) {
	p, kept := pool{size: 2}, &tracked{connection: idleConnection{}}
	for turn := range 3 {
		p.put(kept)
		if p.take(nil) != nil {
			t.Fatalf("turn %d: a pool that is not full did not try to grow", turn)
		}
		p.couldNotGrow()
		if p.take(nil) != kept {
			t.Fatalf("turn %d: the kept connection was left idle", turn)
		}
	}
}
