package fix

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Diff returns the trial's changes as a unified diff of the files that read returns.
func (t *Trial) Diff(read func(path string) ([]byte, error)) (string, error) {
	files, err := t.editFiles(read)
	if err != nil {
		return "", err
	}
	return t.diffOf(files)
}

// diffOf shortens the context of a diff until it shows none of a Secret's values.
func (t *Trial) diffOf(files []changedFile) (string, error) {
	var all strings.Builder
	for _, file := range files {
		hidden, edits := secretLines(file.before, t.original), udiff.Lines(file.before, file.after)
		for context := udiff.DefaultContextLines; context >= 0; context-- {
			diff, err := udiff.ToUnified(file.path, file.path, file.before, edits, context)
			if err != nil {
				return "", err
			}
			leaks := slices.ContainsFunc(hidden, func(line string) bool { return strings.Contains(diff, "\n "+line) })
			if context == 0 || !leaks {
				all.WriteString(diff)
				break
			}
		}
	}
	return all.String(), nil
}

func secretLines(text string, files *manifest.Set) (lines []string) {
	s := source{text: strings.ReplaceAll(text, "\r\n", "\n")}
	for i := range files.Documents {
		if _, is := files.Documents[i].Object.(*corev1.Secret); !is {
			continue
		}
		secret := findObject(s.text, &files.Documents[i])
		if secret == nil {
			continue // it is in another file
		}
		for pair := range slices.Chunk(secret.Content, 2) {
			if key := pair[0]; key.Value == "data" || key.Value == "stringData" {
				from := s.lineStart(s.start(key))
				lines = append(lines, strings.Split(s.text[from:s.blockEnd(key, pair[1])], "\n")...)
			}
		}
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}
