// Package mutate makes faults by rule from the engine's SQL and its worker, so that nobody chooses them.
package mutate

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// The folders that are mutated, from the repository's root.
const (
	SQLDir    = "impl/internal/schema/code"
	WorkerDir = "impl/internal/worker"
)

// A Rule is one way to make a fault.
type Rule string

// The rules.
const (
	FlipComparison Rule = "flip a comparison"
	ShiftBound     Rule = "shift a bound"
	DropCondition  Rule = "drop a condition"
	DropLock       Rule = "drop a lock"
	DropStatement  Rule = "drop a statement"
)

// A Splice replaces some bytes of a file.
type Splice struct {
	Start, End int
	Text       string
}

// A Fault is one use of a rule.
type Fault struct {
	// ID stays the same while the changed line, and the names of its function and file, do.
	ID       string
	Path, In string
	Line     int
	Rule     Rule
	Change   Splice
	// Shown is the change in its line, as "before «old → new» after".
	Shown string
	// Probe calls reached where the changed text is about to run. Its texts have ProbeName for the argument.
	Probe []Splice
	// Definition is the SQL function or view with the change made.
	Definition string
}

// ProbeName stands for a fault's ID in its probe.
const ProbeName = "FAULT"

// Apply makes splices that do not overlap.
func Apply(text string, splices ...Splice) string {
	splices = slices.SortedStableFunc(slices.Values(splices), func(a, b Splice) int { return cmp.Compare(b.Start, a.Start) })
	for _, s := range splices {
		text = text[:s.Start] + s.Text + text[s.End:]
	}
	return text
}

// All returns every fault of a repository, shuffled by a seed. A fault's place in
// the order depends on no other, so a change to the engine leaves most of a sample as it was.
func All(repository fs.FS, seed int) ([]Fault, error) {
	var all []Fault
	for pattern, faultsOf := range map[string]func(string) ([]Fault, error){SQLDir + "/*.sql": sqlFaults, WorkerDir + "/*.go": goFaults} {
		paths, err := fs.Glob(repository, pattern)
		if err != nil || len(paths) == 0 {
			return nil, cmp.Or(err, fmt.Errorf("no file matches %s; run this from the repository's root", pattern))
		}
		for _, p := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			text, err := fs.ReadFile(repository, p)
			if err != nil {
				return nil, err
			}
			faults, err := faultsOf(string(text))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p, err)
			}
			all = append(all, identify(p, string(text), faults)...)
		}
	}
	ranks := map[string]string{}
	for _, f := range all {
		ranks[f.ID] = digest(seed, f.ID)
	}
	slices.SortFunc(all, func(a, b Fault) int { return cmp.Compare(ranks[a.ID], ranks[b.ID]) })
	return all, nil
}

func identify(file, text string, faults []Fault) []Fault {
	seen := map[string]int{}
	for i := range faults {
		f := &faults[i]
		f.Path, f.Line, f.Shown = file, 1+strings.Count(text[:f.Change.Start], "\n"), show(text, f.Change)
		name := f.In + f.Shown
		f.ID = digest(path.Base(file), name, seen[name])[:8]
		seen[name]++
	}
	return faults
}

func show(text string, s Splice) string {
	const context = 50
	before := text[strings.LastIndexByte(text[:s.Start], '\n')+1 : s.Start]
	after, _, _ := strings.Cut(text[s.End:], "\n")
	old := text[s.Start:s.End]
	replacement := strings.NewReplacer("("+old+")", "…", "{ "+old+" }", "{ … }").Replace(s.Text)
	return oneLine(fmt.Sprintf("%s«%.120s → %s»%.*s", before[max(0, len(before)-context):], oneLine(old), replacement, context, after))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func digest(values ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, values...)))
}

// The operators that both languages spell alike.
var (
	opposites = map[string]string{"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "=": "<>", "<>": "="}
	shifted   = map[string]string{"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
)
