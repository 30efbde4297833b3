package demoserver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// work does what a request needs, in any protocol. It returns Answered, the reason why the
// request must fail, or Arrived if the client went away first.
func (s *Server) work(ctx context.Context, id string, takes time.Duration) Event {
	s.record(id, Arrived)
	if fault := s.fault(ctx); fault != "" {
		s.record(id, fault)
		return fault
	}
	select {
	case <-time.After(takes):
		s.record(id, Answered)
		return Answered
	case <-ctx.Done():
		return Arrived
	}
}

func (s *Server) fault(ctx context.Context) Event {
	switch {
	case !s.warm():
		return WarmingUp
	case s.options.NeedsFile != "" && !exists(s.options.NeedsFile):
		return FileMissing
	case !s.capacity.Allow():
		return Overloaded
	case s.options.NeedsDependency && s.callDependency(ctx) != nil && ctx.Err() == nil:
		return DependencyFailed
	default:
		return ""
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (s *Server) callDependency(ctx context.Context) error {
	if s.options.Dependency == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.DependencyTimeout)
	defer cancel()
	if address, ok := strings.CutPrefix(s.options.Dependency, "tcp://"); ok {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.options.Dependency, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("the dependency answered %s", response.Status)
	}
	return nil
}
