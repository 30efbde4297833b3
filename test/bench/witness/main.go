// Witness runs in the benchmarks' pods, and prints durations in nanoseconds, one to a line.
//
//	witness punctual   how far each probe came from its one-second grid
//	witness flap       how long requests kept coming after it failed a readiness probe
//	witness ask URL    sends those requests, on fresh connections
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// lifetime bounds the load of a pod that was left behind.
const lifetime = 15 * time.Minute

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	switch os.Args[1] {
	case "punctual":
		go serve(&punctual{last: map[string]time.Time{}})
	case "flap":
		go serve(&flap{})
	case "ask":
		go ask(os.Args[2])
	}
	select {
	case <-stop:
	case <-time.After(lifetime):
	}
}

func serve(handler http.Handler) { log.Fatal(http.ListenAndServe(":8080", handler)) }

// punctual takes the gap between two probes of one path, less the period.
// A probe that is late by some time makes two gaps that are off by that time.
type punctual struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (p *punctual) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if last, ok := p.last[r.URL.Path]; ok {
		fmt.Println(int64((now.Sub(last) - time.Second).Abs()))
	}
	p.last[r.URL.Path] = now
}

// flap passes three probes and fails two, over and over.
type flap struct {
	mu           sync.Mutex
	probes       int
	verdict      time.Time
	last, before time.Time // the latest two requests
}

func (f *flap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.URL.Path != "/ready" {
		f.before, f.last = f.last, now
		return
	}
	turn := f.probes % 5
	f.probes++
	switch {
	case turn == 3:
		f.verdict = now
	case turn == 0 && f.verdict.Sub(f.last) < 100*time.Millisecond && !f.before.IsZero():
		// The route went at some time before the next request would have come.
		next := f.last.Add(f.last.Sub(f.before))
		if lag := next.Sub(f.verdict); lag > 0 {
			fmt.Println(int64(lag))
		}
	}
	if turn >= 3 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func ask(url string) {
	client := http.Client{Timeout: 200 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	for {
		pause := 20 * time.Millisecond
		if response, err := client.Get(url); err == nil {
			response.Body.Close()
			pause = 500 * time.Microsecond
		}
		time.Sleep(pause)
	}
}
