package cause

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the catalogue to docs/reference/causes.md")

const docs = "../../../docs/"

func TestReferenceMatchesCatalogue(t *testing.T) {
	current, err := os.ReadFile(docs + "reference/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	head, _, _ := strings.Cut(string(current), "-->\n")
	page := head + "-->\n"
	for _, topic := range Topics {
		page += fmt.Sprintf("\n## %s\n\n[The manual](%s) describes the behaviour behind these.\n",
			topic.Name, strings.TrimPrefix(topic.Page, "reference/"))
		for _, c := range topic.Causes {
			page += fmt.Sprintf("\n### %s\n\nReported by %s.\n\n%s\n\n**What to do:** %s\n",
				c.Title, c.ReportedBy(), c.Explanation, c.Remedy)
		}
		file, anchor, _ := strings.Cut(topic.Page, "#")
		manual, err := os.ReadFile(docs + file)
		heading := "# " + strings.ReplaceAll(anchor, "-", " ") + "\n"
		if err != nil || !strings.Contains(strings.ToLower(string(manual)), heading) {
			t.Errorf("the manual has no %s", topic.Page)
		}
	}
	if *update {
		if err := os.WriteFile(docs+"reference/causes.md", []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if page != string(current) {
		t.Error("docs/reference/causes.md differs from the catalogue; run `go test ./internal/tools/cause -update`")
	}
}

func TestEntriesAreWholeAndIDsAreUnique(t *testing.T) {
	for _, c := range All() {
		if len(c.IDs()) == 0 || c.Title == "" || c.Explanation == "" || !strings.HasSuffix(c.Remedy, ".") ||
			(c.Lint == "") != (c.Severity == "") {
			t.Errorf("%+v lacks a part", c)
		}
		for _, id := range c.IDs() {
			if len(Find(id)) > 1 && id != ServiceSelectsNothing.Why {
				t.Errorf("several causes have the id %s", id)
			}
		}
	}
}
