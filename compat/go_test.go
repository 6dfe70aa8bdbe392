package compat_test

import (
	"fmt"
	"go/types"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

func TestGoAPI(t *testing.T) {
	t.Parallel()
	holdSurface(t, "go.txt", goSurface(t, "..."))
}

func TestAChangeToTheGoAPIIsCaught(t *testing.T) {
	t.Parallel()
	wantGone(t, goSurface(t, "impl"), goSurface(t, "impl",
		edit{"impl/job.go", `State = "dead"`, `State = "buried"`},
		edit{"impl/queue.go", ") Pause(", ") Halt("},
		edit{"impl/admin.go", "Discard(ctx context.Context, ids ...int64)", "Discard(ctx context.Context, ids []int64)"},
		edit{"impl/inspect.go", `json:"lag"`, `json:"behind"`},
		edit{"impl/job.go", "type Enqueued struct {", "type Enqueued struct {\n\tNotes []string"},
		// These two break no program.
		edit{"impl/work.go", "type WorkConfig struct {", "type WorkConfig struct {\n\tNotes []string"},
		edit{"impl/unique.go", "// Fingerprint returns", "func (NewJob) Added() {}\n\n// Fingerprint returns"},
	), "StateDead", ") Pause(", ") Discard(", "Lane.Lag", "Enqueued is comparable")
}

func load(t *testing.T, pattern string, mode packages.LoadMode, edits []edit) []*packages.Package {
	t.Helper()
	loaded := must(packages.Load(&packages.Config{Mode: mode, Overlay: overlay(t, edits...)}, module+pattern))(t)
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		}
	}
	return loaded
}

func goSurface(t *testing.T, pattern string, edits ...edit) (lines []string) {
	t.Helper()
	for _, p := range load(t, pattern, packages.NeedName|packages.NeedTypes, edits) {
		if p.Name == "main" || strings.Contains(p.PkgPath+"/", "/internal/") {
			continue
		}
		for _, name := range p.Types.Scope().Names() {
			for _, promise := range promises(p.Types.Scope().Lookup(name)) {
				lines = append(lines, strings.TrimPrefix(p.PkgPath, module)+": "+promise)
			}
		}
	}
	return lines
}

// promises describes an object so that adding a field or a method, or renaming its parameters, changes no line.
func promises(object types.Object) (lines []string) {
	if !object.Exported() {
		return nil
	}
	// Another module's path has its major version, and a new one is a new type.
	show := func(t types.Type) string {
		return types.TypeString(t, func(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) })
	}
	typeParams := func(list *types.TypeParamList) (text string) {
		for param := range list.TypeParams() {
			text += "[" + show(param.Constraint()) + "]"
		}
		return text
	}
	signature := func(f *types.Func) string {
		list := func(tuple *types.Tuple) string {
			var parts []string
			for v := range tuple.Variables() {
				parts = append(parts, show(v.Type()))
			}
			return "(" + strings.Join(parts, ", ") + ")"
		}
		s := f.Signature()
		text := f.Name() + typeParams(s.TypeParams()) + list(s.Params()) + " " + list(s.Results())
		if s.Variadic() {
			text += " variadic"
		}
		return text
	}
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), show(o.Type()), o.Val().ExactString())}
	case *types.Func:
		return []string{"func " + signature(o)}
	case *types.Var:
		return []string{fmt.Sprintf("var %s %s", o.Name(), show(o.Type()))}
	}
	named, ok := object.Type().(*types.Named)
	if !ok {
		return []string{fmt.Sprintf("type %s = %s", object.Name(), show(types.Unalias(object.Type())))}
	}
	for method := range named.Methods() {
		if method.Exported() {
			lines = append(lines, fmt.Sprintf("method (%s) %s", show(method.Signature().Recv().Type()), signature(method)))
		}
	}
	fields, ok := named.Underlying().(*types.Struct)
	if !ok {
		return append(lines, fmt.Sprintf("type %s%s %s", object.Name(), typeParams(named.TypeParams()), show(named.Underlying())))
	}
	for i := range fields.NumFields() {
		if field := fields.Field(i); field.Exported() {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", object.Name(), field.Name(), show(field.Type()), fields.Tag(i))))
			if field.Embedded() {
				lines = append(lines, fmt.Sprintf("type %s embeds %s", object.Name(), field.Name()))
			}
		}
	}
	if types.Comparable(named) {
		lines = append(lines, fmt.Sprintf("type %s is comparable", object.Name()))
	}
	return append(lines, fmt.Sprintf("type %s%s struct", object.Name(), typeParams(named.TypeParams())))
}
