// Package demoserver is `evenkeel demo-server`: a small server whose behaviour at
// start-up and shutdown is set by flags, so that examples need nothing installed.
//
// It is entered from init, and imports nothing from k8s.io, so that a pod does
// not pay for starting the rest of the program.
package demoserver

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// Command is the hidden subcommand that runs the server.
const Command = "demo-server"

func init() {
	if len(os.Args) > 1 && os.Args[1] == Command {
		os.Exit(Main(os.Args[2:], os.Stdout, os.Stderr))
	}
}

// OnTerm is what the server does when it is told to stop.
type OnTerm string

// The values of --on-term, which the usage text explains.
const (
	Exit            OnTerm = "exit"
	Ignore          OnTerm = "ignore"
	Drain           OnTerm = "drain"
	CloseKeepAlives OnTerm = "close-keepalives"
	DropKeepAlives  OnTerm = "drop-keepalives"
)

// Options are the server's flags.
type Options struct {
	Host        string
	Port        int
	EchoPort    int
	Version     string
	StartDelay  time.Duration
	StartCPU    time.Duration
	WarmUp      time.Duration
	RequestTime time.Duration
	OnTerm      OnTerm
	TermDelay   time.Duration
	ExitDelay   time.Duration
	ExitCode    int
	Capacity    int
	NeedsFile   string

	Dependency        string
	DependencyTimeout time.Duration
	NeedsDependency   bool

	Journal     string
	LogRequests bool
	LogArrivals bool
}

const usage = `Usage: evenkeel demo-server [flags]

Serves HTTP/1.1, HTTP/2 without TLS and gRPC on one port:

  /healthz     200 once the server listens
  /readyz      200 once it is warm, 503 before
  /dependency  200 if --dependency answers, else 503
  /status      200 in any case, but only after it has called --dependency
  /ws          a WebSocket that echoes each message
  any other    "POD VERSION REQUEST-ID" after --request-time (or ?time=250ms), with the
               headers X-Pod, X-Version and X-Request-Id; 503 until it is warm
  gRPC         grpc.health.v1.Health/Check: SERVING once it is warm

A request fails until the server is warm, beyond --capacity, without --needs-file, or when
--needs-dependency is set and the dependency fails. A WebSocket or TCP connection is then closed.

On SIGTERM or SIGINT, after --term-delay, --on-term chooses among:

  exit              exit at once, cutting requests in flight
  ignore            carry on until killed
  drain             stop listening, close idle connections, finish requests in flight
  close-keepalives  stop listening, answer "Connection: close" on open connections until
                    they are gone (2s at most), then drain: this loses nothing
  drop-keepalives   stop listening, finish requests in flight, and hang up on any
                    further request on an open connection

Flags:
`

func parse(args []string, stderr io.Writer) (Options, error) {
	var o Options
	flags := flag.NewFlagSet(Command, flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	flags.StringVar(&o.Host, "host", defaultHost(), "address to listen on; every address in a pod, else loopback")
	flags.IntVar(&o.Port, "port", 8080, "port for HTTP and gRPC")
	flags.IntVar(&o.EchoPort, "echo-port", 0, "also echo lines of plain TCP on this port")
	flags.StringVar(&o.Version, "version", "v1", "text that names this version in answers")
	flags.DurationVar(&o.StartDelay, "start-delay", 0, "sleep this long before listening")
	flags.DurationVar(&o.StartCPU, "start-cpu", 0, "use this much CPU time before listening")
	flags.DurationVar(&o.WarmUp, "warm-up", 0, "answer 503 for this long after listening begins")
	flags.DurationVar(&o.RequestTime, "request-time", 0, "time that each request takes")
	onTerm := flags.String("on-term", string(CloseKeepAlives), "what to do on SIGTERM")
	flags.DurationVar(&o.TermDelay, "term-delay", 0, "serve as usual for this long after SIGTERM")
	flags.DurationVar(&o.ExitDelay, "exit-delay", 0, "clean up for this long before exiting")
	flags.IntVar(&o.ExitCode, "exit-code", 0, "exit code after SIGTERM")
	flags.StringVar(&o.Dependency, "dependency", "", "http://HOST/PATH or tcp://HOST:PORT that /dependency calls")
	flags.DurationVar(&o.DependencyTimeout, "dependency-timeout", 800*time.Millisecond, "how long to wait for it")
	flags.BoolVar(&o.NeedsDependency, "needs-dependency", false, "call --dependency for every request")
	flags.StringVar(&o.NeedsFile, "needs-file", "", "answer 500 while this file is missing")
	flags.IntVar(&o.Capacity, "capacity", 0, "answer 503 beyond this many requests a second")
	flags.StringVar(&o.Journal, "journal", "", "append what becomes of each request to this file, as JSON lines")
	flags.BoolVar(&o.LogRequests, "log-requests", false, `print "request ID" for each request answered`)
	flags.BoolVar(&o.LogArrivals, "log-arrivals", false, `print "arrived ID" as each HTTP request arrives`)
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.OnTerm = OnTerm(*onTerm)
	var err error
	if !slices.Contains([]OnTerm{Exit, Ignore, Drain, CloseKeepAlives, DropKeepAlives}, o.OnTerm) {
		err = fmt.Errorf("--on-term %q is not exit, ignore, drain, close-keepalives or drop-keepalives", o.OnTerm)
	} else if flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q; see --help", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(stderr, err)
	}
	return o, err
}

func defaultHost() string {
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" || os.Getpid() == 1 {
		return ""
	}
	return "127.0.0.1"
}

// Main runs the server until it is told to stop, and returns the exit code.
func Main(args []string, stdout, stderr io.Writer) int {
	options, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	stop := make(chan os.Signal, 1)
	if options.OnTerm == Ignore {
		signal.Ignore(syscall.SIGTERM, os.Interrupt)
	} else {
		signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	}

	started := make(chan struct{})
	go func() {
		time.Sleep(options.StartDelay)
		burnCPU(options.StartCPU)
		close(started)
	}()
	select {
	case <-stop:
		return options.ExitCode
	case <-started:
	}

	server, err := Listen(options, stdout)
	if err != nil {
		fmt.Fprintln(stderr, err)
		return 2
	}
	fmt.Fprintf(stdout, "%s listening on %s\n", options.Version, server.Addr())
	fmt.Fprintf(stdout, "stopping on signal: %s\n", <-stop)
	time.Sleep(options.TermDelay)
	server.Stop()
	time.Sleep(options.ExitDelay)
	return options.ExitCode
}

// burnCPU counts only the time in which it ran, so a CPU limit makes it take longer.
func burnCPU(total time.Duration) {
	const descheduled = time.Millisecond
	for last := time.Now(); total > 0; {
		now := time.Now()
		if step := now.Sub(last); step < descheduled {
			total -= step
		}
		last = now
	}
}
