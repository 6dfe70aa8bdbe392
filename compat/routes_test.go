package compat_test

import (
	"go/ast"
	"go/constant"
	"go/types"
	"testing"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

func TestDashboardRoutes(t *testing.T) {
	t.Parallel()
	holdSurface(t, "routes.txt", routeSurface(t))
}

func TestAChangeToTheRoutesIsCaught(t *testing.T) {
	t.Parallel()
	wantGone(t, routeSurface(t), routeSurface(t,
		edit{"dashboard/dashboard.go", `"GET /dead"`, `"GET /dlq"`},
		edit{"dashboard/dashboard.go", `"POST /redrive"`, `"PUT /redrive"`},
		edit{"dashboard/jobs.go", `FormValue("kind")`, `FormValue("type")`},
	), "route GET /dead", "route POST /redrive", "parameter kind")
}

// routeCalls are the calls whose first argument is part of an address that someone may have saved.
var routeCalls = map[string]string{
	"(*net/http.ServeMux).Handle":     "route ",
	"(*net/http.ServeMux).HandleFunc": "route ",
	"(*net/http.Request).FormValue":   "parameter ",
	"(net/url.Values).Get":            "parameter ",
}

// routeSurface reads the source, because a ServeMux cannot list its patterns.
func routeSurface(t *testing.T, edits ...edit) (lines []string) {
	t.Helper()
	p := load(t, packages.Config{Mode: packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo, Overlay: overlay(t, edits...)}, module+"dashboard")[0]
	for _, file := range p.Syntax {
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			callee, ok := typeutil.Callee(p.TypesInfo, call).(*types.Func)
			if !ok || routeCalls[callee.FullName()] == "" {
				continue
			}
			name := p.TypesInfo.Types[call.Args[0]].Value
			if name == nil {
				t.Fatalf("%s: give %s a constant, so that it can be recorded", p.Fset.Position(call.Pos()), callee.Name())
			}
			lines = append(lines, routeCalls[callee.FullName()]+constant.StringVal(name))
		}
	}
	return lines
}
