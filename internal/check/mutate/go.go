package mutate

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
)

// goFile finds the faults of a Go file. What is dropped stays in the text, so that its variables are still used.
type goFile struct {
	text   string
	in     string
	probe  []Splice
	faults []Fault
}

func goFaults(text string) ([]Fault, error) {
	file, err := parser.ParseFile(token.NewFileSet(), "", text, 0)
	if err != nil {
		return nil, err
	}
	g := &goFile{text: text}
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok {
			g.in = function.Name.Name
			g.statements(function.Body.List)
		}
	}
	return g.faults, nil
}

// offset relies on the file being the first of its set.
func offset(p token.Pos) int { return int(p) - 1 }

func (g *goFile) source(n ast.Node) string { return g.text[offset(n.Pos()):offset(n.End())] }

func (g *goFile) add(rule Rule, start, end token.Pos, text string) {
	g.faults = append(g.faults, Fault{In: g.in, Rule: rule, Change: Splice{offset(start), offset(end), text}, Probe: g.probe})
}

func (g *goFile) statements(list []ast.Stmt) {
	outer := g.probe
	for i := 0; i < len(list); i++ {
		s := list[i]
		if !isClause(s) {
			g.probe = []Splice{{offset(s.Pos()), offset(s.Pos()), `reached("` + ProbeName + `"); `}}
		}
		if i+1 < len(list) && strings.HasSuffix(g.source(s), ".Lock()") && strings.HasSuffix(g.source(list[i+1]), ".Unlock()") {
			i++
			g.add(DropLock, s.Pos(), list[i].End(), "")
			continue
		}
		if isDroppable(s) {
			g.add(DropStatement, s.Pos(), s.End(), "if false { "+g.source(s)+" }")
		}
		ast.Inspect(s, g.visit)
		g.probe = outer
	}
}

func isClause(s ast.Stmt) bool {
	switch s.(type) {
	case *ast.CaseClause, *ast.CommClause:
		return true
	}
	return false
}

func isDroppable(s ast.Stmt) bool {
	switch s := s.(type) {
	case *ast.ExprStmt, *ast.IncDecStmt, *ast.GoStmt, *ast.DeferStmt, *ast.SendStmt, *ast.BranchStmt:
		return true
	case *ast.AssignStmt:
		return s.Tok != token.DEFINE
	case *ast.ReturnStmt:
		return len(s.Results) == 0
	}
	return false
}

func (g *goFile) visit(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.BlockStmt:
		g.statements(n.List)
		return false
	case *ast.CaseClause:
		for _, e := range n.List {
			ast.Inspect(e, g.visit)
		}
		g.statements(n.Body)
		return false
	case *ast.CommClause:
		g.statements(n.Body)
		return false
	case *ast.BinaryExpr:
		g.operator(n)
	}
	return true
}

func (g *goFile) operator(e *ast.BinaryExpr) {
	op := e.Op.String()
	end := e.OpPos + token.Pos(len(op))
	if other, ok := opposites[op]; ok {
		g.add(FlipComparison, e.OpPos, end, other)
	}
	if other, ok := shifted[op]; ok {
		g.add(ShiftBound, e.OpPos, end, other)
	}
	if (op == "+" || op == "-") && g.source(e.Y) == "1" {
		g.add(ShiftBound, e.Y.Pos(), e.Y.End(), "0")
	}
	neutral, ok := map[string]string{"&&": "true || ", "||": "false && "}[op]
	for _, operand := range []ast.Expr{e.X, e.Y} {
		if inner, chained := operand.(*ast.BinaryExpr); ok && (!chained || inner.Op != e.Op) {
			g.add(DropCondition, operand.Pos(), operand.End(), "("+neutral+"("+g.source(operand)+"))")
		}
	}
}
