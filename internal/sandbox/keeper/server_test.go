package keeper

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

const (
	scriptHelper = "test-script"
	// launchVariable makes the test binary a launcher, of a keeper for that directory.
	launchVariable = "TEST_LAUNCH_IN"
	clusterAddress = "127.0.0.1:7000"
)

func TestMain(m *testing.M) {
	wire.Helper(scriptHelper, func(_ wire.Conn, script string) (int, error) {
		return 2, syscall.Exec("/bin/sh", []string{"sh", "-c", script}, []string{"PATH=/usr/bin:/bin"})
	})
	switch dir := os.Getenv(launchVariable); {
	case Inside():
		os.Exit(serveTests(os.Args[1]))
	case dir != "":
		os.Exit(launchAndLinger(dir))
	}
	os.Exit(m.Run())
}

func launchAndLinger(dir string) int {
	process, err := Launch(context.Background(), Config{
		DataDir: dir, ServerArgs: []string{"serve"}, DieWithLauncher: true,
	})
	if err != nil || process.Ready(context.Background()) != nil {
		return 1
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0
}

// serveTests is a server that answers one command on each connection, on the
// host and in the cluster. Any other mode is an exit code.
func serveTests(mode string) int {
	if code, err := strconv.Atoi(mode); err == nil {
		return code
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR1)
	ctx := context.Background()
	client, err := Connect()
	if err != nil {
		panic(err)
	}
	var listeners []net.Listener
	for _, socket := range []Socket{{"tcp", "127.0.0.1:0", true}, {"tcp", clusterAddress, false}} {
		file, err := client.Listen(ctx, socket.Network, socket.Address, socket.OnHost)
		if err != nil {
			panic(err)
		}
		listener, err := net.FileListener(file)
		if err != nil {
			panic(err)
		}
		listeners = append(listeners, listener)
		go answerAll(listener, client)
	}
	note := func(name, text string) { _ = os.WriteFile(filepath.Join(client.DataDir(), name), []byte(text), 0o600) }
	if !client.Restarted() {
		note("address", listeners[0].Addr().String())
	}
	if err := client.Ready(ctx); err != nil {
		panic(err)
	}
	note("signal", (<-signals).String())
	return 0
}

func answerAll(listener net.Listener, client *Client) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		line, _ := bufio.NewReader(conn).ReadString('\n')
		command, argument, _ := strings.Cut(strings.TrimSpace(line), " ")
		result, err := obey(client, command, argument)
		if err != nil {
			result = err.Error()
		}
		fmt.Fprint(conn, result)
		conn.Close()
	}
}

func obey(client *Client, command, argument string) (string, error) {
	if command == "dial" {
		conn, err := client.DialHost(context.Background(), "tcp", argument)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		greeting, err := io.ReadAll(conn)
		return string(greeting), err
	}
	return fmt.Sprint("restarted=", client.Restarted()), nil
}

func scriptTask(id, script, logDir string) TaskSpec {
	input, _ := json.Marshal(script)
	return TaskSpec{ID: id, Command: Command{Helper: scriptHelper, Input: input}, LogDir: logDir}
}
