package fix

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// candidate is a way to set one of a chart's values that may make a wanted change. Only rendering it tells.
type candidate struct {
	name     []string
	settings []field
	rank     int
}

func (c candidate) String() string { return strings.Join(c.name, ".") }

var valueReference = regexp.MustCompile(`\.Values((?:\.\w+)+)`)

// knownValues lists the values that a chart's templates name, that it has defaults for, and that the user gives.
func knownValues(chart *manifest.Chart) fields {
	named, given := fields{}, fields{}
	files := maps.Clone(chart.Files)
	maps.Copy(files, chart.Packaged)
	// A subchart's defaults come before those of its parent.
	names := slices.SortedFunc(maps.Keys(files), func(a, b string) int {
		return cmp.Or(strings.Count(b, "/")-strings.Count(a, "/"), strings.Compare(a, b))
	})
	for _, name := range names {
		for _, scope := range chart.Scopes(name) {
			if path.Base(name) == "values.yaml" {
				given.add(scope, []byte(files[name]))
				continue
			}
			for _, match := range valueReference.FindAllStringSubmatch(files[name], -1) {
				value := field{slices.Concat(scope, strings.Split(match[1][1:], ".")), absent}
				named[value.key()] = value
			}
		}
	}
	for _, file := range chart.Values {
		given.add(nil, []byte(file.Text))
	}
	maps.Copy(named, given)
	delete(named, "")
	return named
}

var word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// wordsIn splits names such as preStopSeconds, and leaves out the words that every field's path has.
func wordsIn(names ...string) (words []string) {
	for _, found := range word.FindAllString(strings.Join(names, " "), -1) {
		found = strings.TrimSuffix(strings.ToLower(found), "s")
		if !slices.Contains(words, found) && !slices.Contains([]string{"spec", "template", "yaml", "pod"}, found) {
			words = append(words, found)
		}
	}
	return words
}

func countShared(a, b []string) (count int) {
	for _, word := range a {
		if slices.Contains(b, word) {
			count++
		}
	}
	return count
}

func lastOf(path []string, n int) []string { return path[max(0, len(path)-n):] }

// candidates ranks the ways in which the known values could give a wanted field its value.
func (g *goal) candidates(wanted field, known, rendered fields) []candidate {
	top := partOf(wanted.path)
	if g.newKind != "" {
		top = wanted.path[:2]
	}
	topic := wordsIn(slices.Concat(wanted.path[len(top)-1:], []string{g.newKind})...)
	if kind := kube.KindNamed(g.newKind); kind != nil {
		topic = append(topic, kind.ShortNames...)
	}
	var all []candidate
	for _, value := range known.sorted() {
		related := countShared(wordsIn(lastOf(value.path, 3)...), topic)
		rank := 2*related + 3*min(1, countShared(wordsIn(value.path...), g.ownerWords))
		inTemplate := strings.Contains(g.template, "."+strings.Join(lastOf(value.path, 2), "."))
		if inTemplate {
			rank += 3
		}
		offer := func(bonus int, settings []field) {
			all = append(all, candidate{value.path, settings, rank + bonus})
		}
		if value.value == "false" && related > 0 {
			offer(4, []field{{value.path, "true"}})
		}
		for depth := len(top); depth <= len(wanted.path); depth++ {
			at := wanted.path[:depth]
			likeness := 4 * countShared(wordsIn(lastOf(value.path, 1)...), wordsIn(lastOf(at, 1)...))
			plausible := inTemplate || related+likeness > 0
			switch {
			case depth == len(wanted.path) && mayHold(value.value, wanted.value):
				if value.value != absent && value.value == rendered.valueAt(at) {
					likeness += 4
				}
				offer(likeness+1, []field{{value.path, wanted.value}})
			case depth < len(wanted.path) && mayHold(value.value, branch) && plausible:
				offer(likeness, moved(g.wanted, at, value.path))
				// A template may use such a value in place of its own lines, and not beside them.
				offer(likeness-1, moved(g.whole, at, value.path))
			}
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return b.rank - a.rank })
	return all
}

// mayHold reports whether a value whose default is now can take the type of next.
func mayHold(now, next string) bool {
	typeOf := func(value string) byte {
		if strings.ContainsAny(value[:1], "{[") {
			return value[0]
		}
		if value == "true" || value == "false" {
			return 'b'
		}
		if strings.Trim(value, `"0123456789%`) == "" {
			return '0'
		}
		return '"'
	}
	return now == absent || now == `""` || next == absent || typeOf(now) == typeOf(next)
}

// moved returns the fields under one path as they would be under another.
func moved(all []field, from, to []string) (result []field) {
	for _, f := range all {
		if f.isUnder(from) {
			result = append(result, field{slices.Concat(to, f.path[len(from):]), f.value})
		}
	}
	return result
}

// partOf cuts an object's field down to the setting that it is part of, such as a container's readinessProbe.
func partOf(path []string) []string {
	length := 3 // the object, spec or metadata, and one of their fields
	if at := slices.IndexFunc(path, isContainerList); at >= 0 {
		length = at + 3
	} else if len(path) > 2 && path[2] == "template" {
		length = 5
	}
	return path[:min(length, len(path))]
}
