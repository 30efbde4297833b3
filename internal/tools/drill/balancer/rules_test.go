package balancer

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const get, post = http.MethodGet, http.MethodPost

func silenced(b Backend) Backend {
	b.Silent = true
	return b
}

func TestEachFailureHasItsStatusAndTakesItsTime(t *testing.T) {
	for name, tt := range map[string]struct {
		backends []Backend
		path     string
		status   int
		takes    time.Duration
		trace    []string
	}{
		"no pod":  {nil, "/", statuses.NoPod, 0, []string{":no-pod"}},
		"refused": {[]Backend{backend("dead")}, "/", statuses.Refused, 0, []string{"dead", "dead:refused"}},
		"silent": {
			[]Backend{silenced(backend("a"))}, "/", statuses.Silent, 5 * time.Second, []string{"a", "a:refused"},
		},
		"no route": {
			[]Backend{backend(unreachable)}, "/", statuses.Silent, 5 * time.Second,
			[]string{unreachable, unreachable + ":refused"},
		},
		"broken": {[]Backend{backend("a")}, "/break", statuses.Broken, 0, []string{"a", "a:no-answer"}},
		"timed out": {
			[]Backend{backend("a")}, "/hang", statuses.TimedOut, 30 * time.Second, []string{"a", "a:no-answer"},
		},
		"own 503":  {[]Backend{backend("a")}, "/503", 503, 0, []string{"a"}},
		"cut body": {[]Backend{backend("a")}, "/half", 0, 0, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, plainPath(), func(w *world) {
				w.serve("a", misbehaves)
				w.offer(tt.backends...)
				began := time.Now()
				if got := w.ask(get, tt.path); got.status != tt.status || time.Since(began) != tt.takes {
					t.Errorf("got %d after %s, want %d after %s", got.status, time.Since(began), tt.status, tt.takes)
				}
				w.expectTrace(tt.trace...)
			})
		})
	}
}

func TestRetries(t *testing.T) {
	type rules = trafficpath.Retry
	gets, both := []string{get}, []string{get, post}
	dead, gone, bad := backend("dead"), silenced(backend("gone")), backend("bad")
	anyMethod := Counts{Retried: 1, Saved: 1}
	twice := Counts{Retried: 1, Saved: 1, DeliveredTwice: 1}
	onlyGet := Counts{Retried: 1, Saved: 1, DeliveredTwice: 1, SavedUnlikePost: 1}
	for name, tt := range map[string]struct {
		rules        rules
		first        Backend
		method, path string
		status       int
		counts       Counts
	}{
		"refused":             {rules{Times: 1, Refused: true}, dead, post, "/", 200, anyMethod},
		"refused, not listed": {rules{Times: 1, Silent: true}, dead, get, "/", statuses.Refused, Counts{}},
		"no tries left":       {rules{Refused: true}, dead, get, "/", statuses.Refused, Counts{}},
		"same pod": {
			rules{Times: 3, Refused: true, SamePod: true}, dead, get, "/", statuses.Refused, Counts{Retried: 1},
		},
		"silent":               {rules{Times: 1, Silent: true}, gone, post, "/", 200, anyMethod},
		"silent, not listed":   {rules{Times: 1, Refused: true}, gone, get, "/", statuses.Silent, Counts{}},
		"broken GET":           {rules{Times: 1, Broken: gets}, bad, get, "/break", 200, onlyGet},
		"broken POST":          {rules{Times: 1, Broken: gets}, bad, post, "/break", statuses.Broken, Counts{}},
		"broken POST, listed":  {rules{Times: 1, Broken: both}, bad, post, "/break", 200, twice},
		"broken, but not kept": {rules{Times: 1, BrokenReused: gets}, bad, get, "/break", statuses.Broken, Counts{}},
		"timed out GET":        {rules{Times: 1, TimedOut: gets}, bad, get, "/hang", 200, onlyGet},
		"timed out POST":       {rules{Times: 1, TimedOut: gets}, bad, post, "/hang", statuses.TimedOut, Counts{}},
		"answered GET":         {rules{Times: 1, Answered: gets, Statuses: []int{503}}, bad, get, "/503", 200, onlyGet},
		"answered POST": {
			rules{Times: 1, Answered: gets, Statuses: []int{503}}, bad, post, "/503", 503, Counts{},
		},
		"answered otherwise": {
			rules{Times: 1, Answered: gets, Statuses: []int{502}}, bad, get, "/503", 503, Counts{},
		},
		"with a body": {
			rules{Times: 1, Refused: true, OnlyWithoutBody: true}, dead, post, "/", statuses.Refused, Counts{},
		},
		"without a body": {
			rules{Times: 1, Refused: true, OnlyWithoutBody: true}, dead, get, "/", 200,
			Counts{Retried: 1, Saved: 1, SavedUnlikePost: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := plainPath()
			path.Retry = tt.rules
			inWorld(t, path, func(w *world) {
				w.serve("bad", misbehaves)
				w.serve("good", func(rw http.ResponseWriter, r *http.Request) {
					if r.Method == post && r.ContentLength == 0 {
						rw.WriteHeader(http.StatusBadRequest)
					}
				})
				w.offer(tt.first, backend("good"))
				if got := w.ask(tt.method, tt.path); got.status != tt.status || w.Counts() != tt.counts {
					t.Errorf("got %d and %+v, want %d and %+v", got.status, w.Counts(), tt.status, tt.counts)
				}
			})
		})
	}
}

func TestAPooledConnectionIsRepeatedOnlyByRule(t *testing.T) {
	for methods, want := range map[string]int{get: 200, post: statuses.Broken} {
		path := plainPath()
		path.Retry = trafficpath.Retry{Times: 1, BrokenReused: []string{methods}}
		inWorld(t, path, func(w *world) {
			var requests atomic.Int32
			w.serve("a", func(http.ResponseWriter, *http.Request) {
				if requests.Add(1) == 2 {
					panic(http.ErrAbortHandler)
				}
			})
			w.offer(backend("a"))
			w.ask(get, "/")
			if got := w.ask(get, "/"); got.status != want {
				t.Errorf("a path that repeats %s answered a GET with %d, want %d", methods, got.status, want)
			}
		})
	}
}

func TestALossIsJoinedToThePodOfItsLastTry(t *testing.T) {
	path := plainPath()
	path.Retry = trafficpath.Retry{Times: 2, Refused: true}
	inWorld(t, path, func(w *world) {
		w.serve("d", answers)
		w.offer(backend("a"), backend("b"), backend("c"), backend("d"))
		w.expect(get, "/", reply{status: statuses.Refused})
		w.expectTrace("a", "a:refused", "b", "b:refused", "c", "c:refused")
		tally, answered := trace.Log(w.Deliveries()).Join(load.Tally{Losses: []load.Loss{{ID: "id"}}})
		if loss := tally.Losses[0]; loss.PodUID != "uid-c" || !loss.PerRequest || len(answered) > 0 {
			t.Errorf("joined %+v, with %v answered", loss, answered)
		}
	})
}

func TestAnIdleConnectionIsKeptForPoolIdle(t *testing.T) {
	inWorld(t, plainPath(), func(w *world) {
		w.serve("a", answers)
		w.offer(backend("a"))
		for range 3 {
			w.expect(get, "/", reply{200, "a"})
			time.Sleep(59 * time.Second)
		}
		if w.openTo("a") != 1 || w.accepted != 1 {
			t.Errorf("%d of %d connections are open, want 1 of 1", w.openTo("a"), w.accepted)
		}
		time.Sleep(time.Second)
		if w.openTo("a") != 0 || len(w.Endings()) > 0 {
			t.Errorf("%d connections are open, and the pod ended %v", w.openTo("a"), w.Endings())
		}
	})
}

func TestWithNoPoolNothingIsKept(t *testing.T) {
	path := plainPath()
	path.PoolIdle = 0
	inWorld(t, path, func(w *world) {
		w.serve("a", answers)
		w.offer(backend("a"))
		w.expect(get, "/", reply{200, "a"})
		if w.openTo("a") != 0 {
			t.Error("a connection was kept")
		}
	})
}

func TestOnlyAPathThatBalancesRequestsMovesItsPool(t *testing.T) {
	for perRequest, want := range map[bool]string{true: "new", false: "old"} {
		path := plainPath()
		path.PerRequest = perRequest
		inWorld(t, path, func(w *world) {
			w.serve("old", answers)
			w.serve("new", answers)
			w.offer(backend("old"))
			w.ask(get, "/")
			w.offer(backend("new"))
			w.expect(get, "/", reply{200, want})
			if moved := w.openTo("old") == 0; moved != perRequest {
				t.Errorf("PerRequest is %t, and %d connections stay", perRequest, w.openTo("old"))
			}
		})
	}
}

func TestARemovedPodFinishesItsRequests(t *testing.T) {
	inWorld(t, plainPath(), func(w *world) {
		w.serve("a", misbehaves)
		w.offer(backend("a"))
		time.AfterFunc(time.Second, func() { w.offer() })
		w.expect(get, "/slow", reply{200, "a"})
	})
}

func TestEndingsSayHowAPodClosed(t *testing.T) {
	inWorld(t, plainPath(), func(w *world) {
		server := w.serve("a", misbehaves)
		w.offer(backend("a"))
		for _, path := range []string{"/close", "/break", "/hang", "/"} {
			w.ask(get, path)
		}
		_ = server.Close()
		synctest.Wait()
		var got []load.Ending
		for _, ending := range w.Endings() {
			got = append(got, load.Ending{Pod: ending.Pod, Announced: ending.Announced, Idle: ending.Idle})
		}
		want := []load.Ending{{Pod: "a", Announced: true}, {Pod: "a"}, {Pod: "a", Idle: true}}
		if !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestHealthChecksTakeAPodOutAndBringItBack(t *testing.T) {
	for failsOpen, whileOut := range map[bool]reply{false: {status: statuses.NoPod}, true: {200, "a"}} {
		path := plainPath()
		path.HealthCheck = trafficpath.HealthCheck{
			Path: "/health", Interval: 10 * time.Second, Failures: 2, Passes: 3, FailsOpen: failsOpen,
		}
		inWorld(t, path, func(w *world) {
			sickens, recovers := time.Now().Add(time.Second), time.Now().Add(20*time.Second)
			w.serve("a", func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/health" && time.Now().After(sickens) && time.Now().Before(recovers) {
					rw.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			w.offer(backend("a"))
			time.Sleep(14 * time.Second)
			w.expect(get, "/", reply{200, "a"})
			time.Sleep(2 * time.Second)
			w.expect(get, "/", whileOut)
			time.Sleep(28 * time.Second)
			w.expect(get, "/", whileOut)
			time.Sleep(2 * time.Second)
			w.expect(get, "/", reply{200, "a"})
		})
	}
}

func TestOnProbationOneFailureTakesANewPodOut(t *testing.T) {
	for probation, want := range map[bool]int{true: statuses.NoPod, false: statuses.Refused} {
		path := plainPath()
		path.HealthCheck = trafficpath.HealthCheck{Interval: 2 * time.Second, Failures: 3, Probation: probation}
		inWorld(t, path, func(w *world) {
			w.offer(backend("starting"))
			time.Sleep(2 * time.Second)
			w.expect(get, "/", reply{status: want})
		})
	}
}

func TestAnEstablishedPodIsNotOnProbation(t *testing.T) {
	path := plainPath()
	path.HealthCheck = trafficpath.HealthCheck{Interval: 2 * time.Second, Failures: 3, Probation: true}
	inWorld(t, path, func(w *world) {
		old := backend("stopped")
		old.Established = true
		w.offer(old)
		time.Sleep(2 * time.Second)
		w.expect(get, "/", reply{status: statuses.Refused})
	})
}

func TestAConnectCheckLeavesOutOnlyTheDeadPod(t *testing.T) {
	path := plainPath()
	path.HealthCheck = trafficpath.HealthCheck{Interval: time.Second, Failures: 1, Passes: 1, FailsOpen: true}
	inWorld(t, path, func(w *world) {
		w.serve("a", answers)
		w.offer(backend("dead"), silenced(backend("gone")), backend("a"))
		time.Sleep(2500 * time.Millisecond)
		for range 3 {
			w.expect(get, "/", reply{200, "a"})
		}
	})
}

func TestAClassicSidecarStopsTakingAndThenCarrying(t *testing.T) {
	for name, tt := range map[string]struct {
		classic bool
		after   time.Duration
		path    string
		want    reply
	}{
		"still serves":      {true, 4 * time.Second, "/", reply{200, "a"}},
		"takes no more":     {true, 5 * time.Second, "/", reply{status: statuses.Refused}},
		"carries one on":    {true, time.Second, "/slow", reply{200, "a"}},
		"exits with one":    {true, 3 * time.Second, "/slow", reply{status: statuses.Broken}},
		"native is no harm": {false, 6 * time.Second, "/slow", reply{200, "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			path := plainPath()
			path.Sidecar = trafficpath.Sidecar{Classic: tt.classic, Serves: 5 * time.Second, Lives: 12 * time.Second}
			inWorld(t, path, func(w *world) {
				w.serve("a", misbehaves)
				deleted := backend("a")
				deleted.Deleted = time.Now()
				w.offer(deleted)
				w.ask(get, "/")
				time.Sleep(tt.after)
				w.expect(get, tt.path, tt.want)
			})
		})
	}
}

func TestAConnectionStaysWithItsPod(t *testing.T) {
	inWorld(t, trafficpath.Path{ConnectTimeout: 5 * time.Second}, func(w *world) {
		w.serve("old", answers)
		w.serve("new", answers)
		kept := &http.Transport{DialContext: w.front.dial}
		defer kept.CloseIdleConnections()
		w.offer(backend("old"))
		w.askOn(kept, get, "/")
		w.offer(backend("new"), backend("dead"), silenced(backend("gone")))
		if got := w.askOn(kept, get, "/"); got.pod != "old" {
			t.Errorf("the kept connection reached %+v", got)
		}
		began := time.Now()
		w.expect(get, "/", reply{200, "new"})
		w.expect(get, "/", reply{})
		w.expect(get, "/", reply{})
		w.offer()
		w.expect(get, "/", reply{})
		if time.Since(began) != 5*time.Second {
			t.Errorf("one silent pod took %s", time.Since(began))
		}
		w.expectTrace("old", "new", "dead", "dead:refused", "gone", "gone:refused", ":no-pod")
	})
}

func TestARefusedConnectionIsRepeatedByRule(t *testing.T) {
	inWorld(t, trafficpath.Path{Retry: trafficpath.Retry{Times: 1, Refused: true}}, func(w *world) {
		w.serve("a", answers)
		w.offer(backend("dead"), backend("a"))
		w.expect(post, "/", reply{200, "a"})
	})
}

// hangsUpOnReuse answers only the first request of each connection.
func hangsUpOnReuse() http.HandlerFunc {
	var used sync.Map
	return func(_ http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.Context().Value(connectionKey{}), true); again {
			panic(http.ErrAbortHandler)
		}
	}
}

func TestABrokenPooledConnectionMayCostNoTry(t *testing.T) {
	for free, want := range map[bool]int{true: 200, false: statuses.Broken} {
		path := plainPath()
		path.Retry = trafficpath.Retry{Times: 1, Broken: []string{get}, ReusedIsFree: free}
		inWorld(t, path, func(w *world) {
			w.serve("a", hangsUpOnReuse())
			w.serve("b", hangsUpOnReuse())
			w.offer(backend("a"), backend("b"))
			w.ask(get, "/")
			w.ask(get, "/")
			if got := w.ask(get, "/"); got.status != want {
				t.Errorf("ReusedIsFree is %t, and the client got %d, want %d", free, got.status, want)
			}
		})
	}
}

func TestSafeReuseRisksOnlyAClientsLaterRequests(t *testing.T) {
	path := plainPath()
	path.SafeReuse = true
	inWorld(t, path, func(w *world) {
		w.serve("a", hangsUpOnReuse())
		w.offer(backend("a"))
		w.expect(post, "/", reply{200, "a"})
		w.expect(post, "/", reply{200, "a"})
		kept := &http.Transport{DialContext: w.front.dial}
		defer kept.CloseIdleConnections()
		first, second := w.askOn(kept, post, "/"), w.askOn(kept, post, "/")
		if first.status != http.StatusOK || second.status != 0 {
			t.Errorf("got %+v and %+v, want an answer and then a closed connection", first, second)
		}
	})
}

func TestAPauseLetsAStartingPodCatchUp(t *testing.T) {
	path := plainPath()
	path.Retry = trafficpath.Retry{Times: 3, SamePod: true, Refused: true, Pause: time.Second}
	inWorld(t, path, func(w *world) {
		w.offer(backend("a"))
		time.AfterFunc(2500*time.Millisecond, func() { w.serve("a", answers) })
		w.expect(get, "/", reply{200, "a"})
	})
}
