package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// interrupts returns a context that the first Ctrl-C (or SIGTERM, or SIGHUP) ends, and one that the second ends.
func interrupts(parent context.Context) (first, second context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	notifyHangUp(signals)
	second, endSecond := context.WithCancel(parent)
	first, endFirst := context.WithCancel(second)
	go func() {
		for _, end := range []func(){endFirst, endSecond} {
			select {
			case <-signals:
				end()
			case <-second.Done():
			}
		}
	}()
	return first, second, func() {
		signal.Stop(signals)
		endSecond()
	}
}

// notifyHangUp subscribes to SIGHUP unless it is ignored, since subscribing would undo nohup.
func notifyHangUp(signals chan<- os.Signal) {
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
}
