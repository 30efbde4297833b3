package access

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// Each has the password "secret", hashed by OpenSSL or libcrypt.
const userFile = `# staff
apr1:$apr1$abcdefgh$h9FWgUz3n9YxylKLlR5SQ/
md5:$1$abcdefgh$cHJi5PXp/ki/ktXzqlk6I1
sha256:$5$abcdefgh$gruCpC7VkOTspMQTTSAR8mtlO9Upms.fwqE5y16JVM.
rounds:$5$rounds=2000$abcdefgh$XBRXX9zoBDpGbKdvcfMAWt0YeAUBDNNlgztxJdk6Oy9
sha512:$6$abcdefgh$ltjgWl6579NluT/Vi1nwEvcil.G5Nbc4NiXZaNGStk8PSwGfQv72N2CKPPrVACtLtip/cZ/1GM/O6IND4WQhG.
bcrypt:$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW:a comment
sha:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=
ssha:{SSHA}gVK8WC9YyFT1gMsQHTGCgT3sSv5zYWx0
plain:{PLAIN}secret
`

func logsIn(t *testing.T, users *Users, name, password string) bool {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	r.SetBasicAuth(name, password)
	return NewBasic(users, "").check(r) == nil
}

func TestEveryHashHoweverTheFileWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(userFile)
	for _, file := range []string{userFile, "\uFEFF" + strings.ReplaceAll(userFile, "\n", "\r\n"), utf16} {
		users := ReadUserFile([]byte(file))
		if len(users.Unusable) > 0 {
			t.Errorf("%v cannot be used", users.Unusable)
		}
		for name := range strings.FieldsSeq("apr1 md5 sha256 rounds sha512 bcrypt sha ssha plain") {
			// The right one comes twice, and a wrong one after it, since it is remembered.
			for _, password := range []string{"", "secret", "secret", "Secret", "secret2"} {
				if got := logsIn(t, users, name, password); got != (password == "secret") {
					t.Errorf("%s with %q logs in: %t", name, password, got)
				}
			}
		}
		if logsIn(t, users, "stranger", "secret") {
			t.Error("an unknown name logs in with another's password")
		}
	}
}

func TestAnEntryThatCannotBeCheckedLetsNobodyIn(t *testing.T) {
	costly := "$2y$31$" + strings.Repeat("a", 53)
	users := ReadUserFile([]byte("ok:{PLAIN}x\nbare:secret\ndes:abNANd1rDfiNc\nempty:\nnohash\ncostly:" + costly))
	if want := []string{"line 2", "line 3", "line 4", "line 5", "line 6"}; !slices.Equal(users.Unusable, want) {
		t.Errorf("the unusable entries are %q, want %q", users.Unusable, want)
	}
	for name, password := range map[string]string{"bare": "secret", "des": "abNANd1rDfiNc", "empty": "", "nohash": ""} {
		if logsIn(t, users, name, password) {
			t.Errorf("%s logs in", name)
		}
	}
}
