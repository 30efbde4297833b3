package access

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tg123/go-htpasswd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxPassword is htpasswd's own limit. Some hashes take time by the square of a password's length.
const maxPassword = 256

// hashes are the forms that are accepted. They bound the cost, since any client can ask for a hash to be computed.
var hashes = []struct {
	form  *regexp.Regexp
	parse htpasswd.PasswdParser
}{
	{regexp.MustCompile(`^\$2[aby]\$(0[4-9]|1[0-5])\$[./A-Za-z0-9]{53}$`), htpasswd.AcceptBcrypt},
	{regexp.MustCompile(`^\$(apr1|1)\$[^$]{1,8}\$[./A-Za-z0-9]{22}$`), htpasswd.AcceptMd5},
	{
		regexp.MustCompile(`^\$[56]\$(rounds=[1-9]\d{3,5}\$)?[^$=]{1,16}\$[./A-Za-z0-9]{43,86}$`),
		htpasswd.AcceptCryptSha,
	},
	{regexp.MustCompile(`^\{SHA\}.`), htpasswd.AcceptSha},
	{regexp.MustCompile(`^\{SSHA\}.`), htpasswd.AcceptSsha},
	{regexp.MustCompile(`^\{PLAIN\}.`), func(text string) (htpasswd.EncodedPasswd, error) {
		return plainPassword(sha256.Sum256([]byte(strings.TrimPrefix(text, "{PLAIN}")))), nil
	}},
}

type plainPassword [sha256.Size]byte

func (p plainPassword) MatchesPassword(password string) bool {
	given := sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(given[:], p[:]) == 1
}

// hashing leaves half of the processors to other requests while somebody guesses passwords.
var hashing = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))

// pepper keeps what user.accepted holds from being a plain hash of a password.
var pepper = rand.Text()

type user struct {
	hash htpasswd.EncodedPasswd
	// accepted is a digest of the last password that matched. A browser sends it with every request.
	accepted atomic.Pointer[[sha256.Size]byte]
}

// Users are names with their hashed passwords.
type Users struct {
	byName map[string]*user
	// decoy is hashed for an unknown name, so that the time of the answer does not tell who exists.
	decoy *user
	// Unusable says which entries were left out, such as "line 3". It quotes no password or hash.
	Unusable []string
}

// ReadUserFile reads the lines NAME:HASH of an htpasswd file.
func ReadUserFile(file []byte) *Users {
	users := &Users{byName: map[string]*user{}}
	for i, line := range strings.Split(decodeText(file), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, rest, _ := strings.Cut(line, ":")
		hash, _, _ := strings.Cut(rest, ":") // a comment may follow
		users.add(name, hash, fmt.Sprintf("line %d", i+1))
	}
	return users
}

// ReadUserMap reads hashes by name.
func ReadUserMap(entries map[string][]byte) *Users {
	users := &Users{byName: map[string]*user{}}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		users.add(name, strings.TrimSpace(decodeText(entries[name])), "the key "+name)
	}
	return users
}

// decodeText follows a byte order mark.
func decodeText(saved []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // what is damaged matches no hash
	return string(bytes.ReplaceAll(text, []byte("\r"), nil))
}

func (u *Users) add(name, text, place string) {
	for _, kind := range hashes {
		if !kind.form.MatchString(text) {
			continue
		}
		if hash, err := kind.parse(text); err == nil && hash != nil {
			u.byName[name] = cmp.Or(u.byName[name], &user{hash: hash})
			u.decoy = cmp.Or(u.decoy, u.byName[name])
			return
		}
	}
	u.Unusable = append(u.Unusable, place)
}

// Len is how many can log in.
func (u *Users) Len() int { return len(u.byName) }

// Basic asks for a name and a password.
type Basic struct {
	users     *Users
	challenge *refusal
}

// NewBasic needs at least one user.
func NewBasic(users *Users, realm string) *Basic {
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(realm)
	header := http.Header{"Www-Authenticate": {`Basic realm="` + quoted + `"`}}
	return &Basic{users: users, challenge: &refusal{status: http.StatusUnauthorized, header: header}}
}

func (b *Basic) check(r *http.Request) *refusal {
	name, password, given := r.BasicAuth()
	if !given || len(password) > maxPassword {
		return b.challenge
	}
	found := b.users.byName[name]
	digest := sha256.Sum256([]byte(pepper + password))
	if found.hasAccepted(digest) {
		return nil
	}
	select {
	case hashing <- struct{}{}:
		defer func() { <-hashing }()
	case <-r.Context().Done():
		return b.challenge
	}
	if found.hasAccepted(digest) { // while this request waited
		return nil
	}
	matches := cmp.Or(found, b.users.decoy).hash.MatchesPassword(password)
	if !matches || found == nil {
		return b.challenge
	}
	found.accepted.Store(new(digest))
	return nil
}

func (u *user) hasAccepted(digest [sha256.Size]byte) bool {
	if u == nil {
		return false
	}
	accepted := u.accepted.Load()
	return accepted != nil && subtle.ConstantTimeCompare(accepted[:], digest[:]) == 1
}
