package lint

import (
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

var workloadKinds = []string{"Pod", "ReplicationController", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"}

// mayBeUnread reports whether an object of some kinds, which n lacks, may be a document that could not be read.
// The fault is then that document's. It must be in n's file, or have a name like n's.
func (l *linter) mayBeUnread(n *graph.Node, kinds ...string) bool {
	own := n.Object.GetName()
	return slices.ContainsFunc(l.options.Unread, func(problem manifest.Problem) bool {
		kind, name, _ := strings.Cut(problem.Object, "/")
		sameFile := n.Doc != nil && n.Doc.File == problem.File
		alike := strings.HasPrefix(name, own) || strings.HasPrefix(own, name)
		namesake := name != "" && alike
		related := sameFile || namesake
		fits := kind == "" || slices.Contains(kinds, kind) || manifest.Closest(kind, kinds) != ""
		return related && fits
	})
}
