package compat_test

import (
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// announced are the changes that CHANGELOG.md has an upgrade step for.
var announced = []string{
	"impl: (*Client).EnqueueSQLTx: changed from func(context.Context, *database/sql.Tx, ...NewJob) ([]Enqueued, error) " +
		"to func(context.Context, SQLTx, ...NewJob) ([]Enqueued, error)",
}

func TestGoAPI(t *testing.T) {
	t.Parallel()
	breaks, _ := goBreaks(t, releasedSource(t), "..")
	for _, change := range breaks {
		if !slices.Contains(announced, change) {
			t.Errorf("this breaks a name that the last release's docs show: %s", change)
		}
	}
}

// The faults go into a copy of the release, whose text stays as it is while today's code moves.
func TestAChangeToTheGoAPIIsCaught(t *testing.T) {
	t.Parallel()
	changed := releasedSource(t)
	const moved = `package schema
		import "time"
		type Phase string
		type Enqueued struct { ID int64; Shard int; Duplicate bool; Notes []string }
		type Job[A any] struct { ID int64; Args A; Key string; State Phase; Priority, MaxAttempts int; RunAt time.Time; Metadata map[string]string }`
	must(0, os.WriteFile(filepath.Join(changed, "impl/internal/schema/moved.go"), []byte(moved), 0o600))(t)
	for _, e := range []edit{
		{"impl/job.go", `State = "dead"`, `State = "buried"`},
		{"impl/queue.go", ") Pause(", ") Halt("},
		{"impl/admin.go", "Discard(ctx context.Context, ids ...int64)", "Discard(ctx context.Context, ids []int64)"},
		{"dashboard/history.go", ") Watch(", ") Observe("},
		// The docs do not show this name.
		{"impl/outcome.go", ") CompleteSQLTx(", ") CompleteInSQLTx("},
		// An addition breaks no program.
		{"impl/work.go", "type WorkConfig struct {", "type WorkConfig struct {\n\tNotes []string"},
		// Nor does an alias of an internal type, but what that type has become still counts.
		{"impl/job.go", "import (", "import (\n\t\"" + module + "impl/internal/schema\""},
		{"impl/job.go", "type State string", "type State = schema.Phase"},
		{"impl/job.go", "type Enqueued struct {", "type Enqueued = schema.Enqueued\ntype _ struct {"},
		{"impl/braidtest/enqueued.go", "type Job[A any] struct {", "type Job[A any] = schema.Job[A]\ntype _[A any] struct {"},
	} {
		path := filepath.Join(changed, e.path)
		source := string(must(os.ReadFile(path))(t))
		if !strings.Contains(source, e.old) {
			t.Fatalf("%s has no %q", e.path, e.old)
		}
		must(0, os.WriteFile(path, []byte(strings.Replace(source, e.old, e.new, 1)), 0o600))(t)
	}

	breaks, ignored := goBreaks(t, releasedSource(t), changed)
	if want := []string{
		"dashboard: (*Dashboard).Watch: removed",
		"impl: (*Client).Discard: changed from func(context.Context, ...int64) (int, error) to func(context.Context, []int64) (int, error)",
		"impl: (*Client).Pause: removed",
		"impl: Enqueued: old is comparable, new is not",
		`impl: StateDead: value changed from "dead" to "buried"`,
	}; !slices.Equal(breaks, want) {
		t.Errorf("the guard reports\n%s\nwant\n%s", strings.Join(breaks, "\n"), strings.Join(want, "\n"))
	}
	if want := []string{"impl: (*Client).CompleteSQLTx: removed"}; !slices.Equal(ignored, want) {
		t.Errorf("the guard ignores %q, want %q", ignored, want)
	}
}

// changedName finds Pause in "(*Client).Pause: removed".
var changedName = regexp.MustCompile(`(\w+)(?:, [^:]*)?: `)

// goBreaks lists the incompatible changes between two source trees: those to names that the older
// one's docs show, and the rest. A field or method counts as shown if any of that name is.
func goBreaks(t *testing.T, oldRoot, newRoot string) (breaks, ignored []string) {
	t.Helper()
	shown := shownByDocs(t, oldRoot)
	var paths []string
	for _, p := range load(t, packages.Config{Dir: oldRoot, Mode: packages.NeedName}, module+"...") {
		if shown[p.Name+"."] && p.Name != "main" && !strings.Contains(p.PkgPath+"/", "/internal/") {
			paths = append(paths, p.PkgPath)
		}
	}
	for _, path := range paths {
		shown.addFiles(t, filepath.Join(oldRoot, strings.TrimPrefix(path, module), "example*_test.go"))
	}

	before, after := publicTypes(t, oldRoot, paths), publicTypes(t, newRoot, paths)
	for _, path := range slices.Sorted(slices.Values(paths)) {
		for _, change := range apidiff.Changes(before[path], after[path]).Changes {
			switch line := strings.TrimPrefix(path, module) + ": " + change.Message; {
			case change.Compatible:
			case shown[changedName.FindStringSubmatch(change.Message)[1]]:
				breaks = append(breaks, line)
			default:
				ignored = append(ignored, line)
			}
		}
	}
	return breaks, ignored
}

func publicTypes(t *testing.T, root string, paths []string) map[string]*types.Package {
	t.Helper()
	byPath := map[string]*types.Package{}
	for _, p := range load(t, packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes}, paths...) {
		adoptAliased(p.Types)
		byPath[p.PkgPath] = p.Types
	}
	return byPath
}

// adoptAliased gives each internal type that p exports by an alias the alias's package and name,
// as a program sees it. apidiff would call it another type, and not look inside.
func adoptAliased(p *types.Package) {
	for _, name := range p.Scope().Names() {
		alias, ok := p.Scope().Lookup(name).(*types.TypeName)
		if !ok || !alias.Exported() {
			continue
		}
		named, ok := types.Unalias(alias.Type()).(*types.Named)
		if !ok || named.Obj().Pkg() == nil || !strings.Contains(named.Obj().Pkg().Path(), "/internal/") {
			continue
		}
		if a, ok := alias.Type().(*types.Alias); ok && a.TypeParams().Len() != named.TypeArgs().Len() {
			continue // it names one instance of a generic type, as RawJob does
		}
		*alias = *types.NewTypeName(alias.Pos(), p, name, named.Origin())
		*named.Obj() = *alias
	}
}

func load(t *testing.T, config packages.Config, patterns ...string) []*packages.Package {
	t.Helper()
	loaded := must(packages.Load(&config, patterns...))(t)
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		}
	}
	return loaded
}
