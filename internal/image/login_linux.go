package image

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	ggcrname "github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/sys/unix"
)

const (
	defaultHelperTimeout = 30 * time.Second
	maxHelperOutput      = 1 << 20
)

// dockerConfig is the part of Docker's config.json that decides whether a credential helper runs.
type dockerConfig struct {
	Auths       map[string]authn.AuthConfig `json:"auths"`
	CredHelpers map[string]string           `json:"credHelpers"`
	CredsStore  string                      `json:"credsStore"`
}

// userLogin finds what `docker login` has stored. The registry client would run a credential
// helper itself, but in this process's network, with no time limit and under a lock that every pull needs.
func (s *Store) userLogin(ctx context.Context, repository ggcrname.Repository) (authn.Authenticator, error) {
	server := repository.RegistryStr()
	if server == ggcrname.DefaultRegistry {
		server = authn.DefaultAuthKey
	}
	config := readDockerConfig()
	helper, named := config.CredHelpers[server]
	if !named {
		helper = config.CredsStore
	}
	if helper == "" {
		return authn.Resolve(ctx, authn.DefaultKeychain, repository)
	}
	var ofEnvironment dockerConfig
	_ = json.Unmarshal([]byte(os.Getenv("DOCKER_AUTH_CONFIG")), &ofEnvironment) // Docker skips a broken one too
	if login, found := ofEnvironment.Auths[server]; found {
		return authn.FromConfig(login), nil
	}
	program := "docker-credential-" + helper
	login, err := s.askHelper(ctx, program, server)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return login, nil
}

// readDockerConfig looks where the registry client does, and leaves it to report a broken file.
func readDockerConfig() (config dockerConfig) {
	home, _ := os.UserHomeDir()
	configHome, _ := os.UserConfigDir()
	for _, path := range []string{
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json"),
		os.Getenv("REGISTRY_AUTH_FILE"),
		filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), configHome), "containers", "auth.json"),
		filepath.Join(configHome, "containers", "auth.json"),
	} {
		if file, err := os.Open(path); err == nil {
			_ = json.NewDecoder(io.LimitReader(file, maxMetadataSize)).Decode(&config)
			file.Close()
			break
		}
	}
	return config
}

func (s *Store) askHelper(ctx context.Context, program, server string) (authn.Authenticator, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, errors.New("it is not on PATH")
	}
	limit := cmp.Or(s.options.HelperTimeout, defaultHelperTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not answer in %s", limit))
	defer cancel()
	code, output, complaint, err := s.runHelper(ctx, []string{path, "get"}, server)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, err
	case code != 0 && bytes.Contains(output, []byte("credentials not found")):
		return authn.Anonymous, nil
	case code != 0:
		// A helper gives its reason on standard output, unless that holds a login.
		if !bytes.Contains(output, []byte("{")) {
			complaint = append(output, complaint...)
		}
		return nil, fmt.Errorf("it exited with code %d: %.300s", code, bytes.TrimSpace(complaint))
	}
	var answer struct{ Username, Secret string }
	switch {
	case json.NewDecoder(bytes.NewReader(output)).Decode(&answer) != nil:
		return nil, errors.New("its answer is not JSON")
	case answer.Secret == "":
		return authn.Anonymous, nil
	case answer.Username == "<token>":
		return authn.FromConfig(authn.AuthConfig{IdentityToken: answer.Secret}), nil
	}
	return authn.FromConfig(authn.AuthConfig{Username: answer.Username, Password: answer.Secret}), nil
}

func (s *Store) runHelper(
	ctx context.Context, command []string, input string,
) (code int, stdout, stderr []byte, err error) {
	var streams [3]*os.File
	for i, content := range [3]string{input} {
		streams[i], err = memoryFile(content)
		if err != nil {
			return 0, nil, nil, err
		}
		defer streams[i].Close()
	}
	err = errors.ErrUnsupported
	if s.options.RunOnHost != nil {
		code, err = s.options.RunOnHost(ctx, command, streams[0], streams[1], streams[2])
	}
	if errors.Is(err, errors.ErrUnsupported) {
		code, err = runHere(ctx, command, streams)
	}
	return code, written(streams[1]), written(streams[2]), err
}

// memoryFile keeps a login off the disk. It holds content, or else has room for maxHelperOutput bytes.
func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("credential-helper", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "credential-helper")
	_, writeErr := file.WriteAt([]byte(content), 0)
	sizeErr := file.Truncate(int64(cmp.Or(len(content), maxHelperOutput)))
	_, sealErr := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	if err := errors.Join(writeErr, sizeErr, sealErr); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func written(file *os.File) []byte {
	content, _ := io.ReadAll(io.NewSectionReader(file, 0, maxHelperOutput)) // reading memory cannot fail
	return []byte(strings.TrimRight(string(content), "\x00"))
}

func runHere(ctx context.Context, command []string, streams [3]*os.File) (int, error) {
	helper := exec.CommandContext(ctx, command[0], command[1:]...)
	helper.Stdin, helper.Stdout, helper.Stderr = streams[0], streams[1], streams[2]
	helper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	helper.Cancel = func() error { return unix.Kill(-helper.Process.Pid, unix.SIGKILL) }
	err := helper.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}
