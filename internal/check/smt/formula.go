package smt

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// A value is one of these. Sets and functions exist only here: z3 is given what they
// say of one element at a time.
type (
	term struct{ text, sort string }
	set  struct {
		sort  string // empty for {}
		has   func(term) string
		whole bool // it is all of its sort
	}
	function struct {
		sort string
		at   func(term) any
	}
	tuple []any
)

// A scope gives names their meaning.
type scope struct {
	*translator
	bound  map[string]func(primed bool) any
	primed bool
}

func call(op string, args ...string) string {
	if len(args) == 0 {
		return op
	}
	return "(" + op + " " + strings.Join(args, " ") + ")"
}

func truth(op string, args ...string) term { return term{call(op, args...), "Bool"} }

func as[T any](s scope, n *node) T {
	v, ok := s.value(n).(T)
	if !ok {
		panic(refuse(n.line, "expected a %s", strings.TrimPrefix(fmt.Sprintf("%T", v), "smt.")))
	}
	return v
}

func (s scope) text(n *node) string { return as[term](s, n).text }

func (s scope) next() scope {
	s.primed = true
	return s
}

func (s scope) with(name string, v any) scope {
	s.bound = maps.Clone(s.bound)
	s.bound[name] = func(bool) any { return v }
	return s
}

func (t *translator) quantify(quantifier, sort string, body func(term) string) string {
	t.fresh++
	x := term{fmt.Sprint("?", t.fresh), sort}
	return call(quantifier, "("+call(x.text, sort)+")", body(x))
}

var connectives = map[string]string{
	`/\`: "and", `\/`: "or", "~": "not", "=>": "=>", "<": "<", "<=": "<=", ">": ">", ">=": ">=",
}

func (s scope) value(n *node) any {
	if op, ok := connectives[n.op]; ok {
		texts := make([]string, len(n.args))
		for i, arg := range n.args {
			texts[i] = s.text(arg)
		}
		return truth(op, texts...)
	}
	switch n.op {
	case "name":
		return s.named(n)
	case "'":
		return s.next().value(n.args[0])
	case "+", "-":
		return term{call(n.op, s.text(n.args[0]), s.text(n.args[1])), "Int"}
	case "=":
		return truth(s.equal(n, s.value(n.args[0]), s.value(n.args[1])))
	case "#":
		return truth("not", s.equal(n, s.value(n.args[0]), s.value(n.args[1])))
	case "UNCHANGED":
		return truth(s.equal(n, s.next().value(n.args[0]), s.value(n.args[0])))
	case `\in`, `\subseteq`:
		return truth(s.member(s.value(n.args[0]), typeIn(n)))
	case `\notin`:
		return truth("not", s.member(s.value(n.args[0]), n.args[1]))
	case `\A`, `\E`:
		return truth(s.quantified(n, 0))
	case "IF":
		return choose(n, s.text(n.args[0]), s.value(n.args[1]), s.value(n.args[2]))
	case "<<":
		items := make(tuple, len(n.args))
		for i, arg := range n.args {
			items[i] = s.value(arg)
		}
		return items
	case ".":
		record := as[term](s, n.args[0])
		field, ok := s.fields[record.sort+"."+n.names[0]]
		if !ok {
			panic(refuse(n.line, "%s have no field %s", record.sort, n.names[0]))
		}
		return field.at(record)
	case "[":
		return as[function](s, n.args[0]).at(as[term](s, n.args[1]))
	case "|->":
		return function{s.domain(n.args[0]), func(x term) any { return s.with(n.only(), x).value(n.args[1]) }}
	case "EXCEPT":
		f, at, v := as[function](s, n.args[0]), s.text(n.args[1]), s.value(n.args[2])
		return function{f.sort, func(x term) any { return choose(n, call("=", x.text, at), v, f.at(x)) }}
	}
	return s.set(n)
}

// only is the name of a binder that may have just one.
func (n *node) only() string {
	if len(n.names) != 1 {
		panic(refuse(n.line, "expected one bound name"))
	}
	return n.names[0]
}

func (s scope) set(n *node) set {
	switch n.op {
	case "{":
		listed := set{has: func(term) string { return "false" }}
		for _, arg := range n.args {
			item, rest := as[term](s, arg), listed.has
			listed = set{sort: item.sort, has: func(x term) string { return call("or", call("=", x.text, item.text), rest(x)) }}
		}
		return listed
	case "filter":
		from := as[set](s, n.args[0])
		return set{sort: from.sort, has: func(x term) string { return call("and", from.has(x), s.with(n.only(), x).text(n.args[1])) }}
	case "..":
		return set{sort: "Int", has: func(x term) string { return call("<=", s.text(n.args[0]), x.text, s.text(n.args[1])) }}
	case `\cup`, `\cap`, `\`:
		a, b := as[set](s, n.args[0]), as[set](s, n.args[1])
		format := map[string]string{`\cup`: "(or %s %s)", `\cap`: "(and %s %s)", `\`: "(and %s (not %s))"}[n.op]
		return set{sort: cmp.Or(a.sort, b.sort), has: func(x term) string { return fmt.Sprintf(format, a.has(x), b.has(x)) }}
	}
	panic(refuse(n.line, "%s has no translation here", n.op))
}

// domain refuses a partial function, which equal could not tell from a larger one.
func (s scope) domain(n *node) string {
	d := as[set](s, n)
	if !d.whole {
		panic(refuse(n.line, "a function's domain must be a constant"))
	}
	return d.sort
}

func (s scope) named(n *node) any {
	name := n.names[0]
	if d, ok := s.definitions[name]; ok && len(d.params) == len(n.args) {
		inner := scope{s.translator, map[string]func(bool) any{}, s.primed}
		for i, param := range d.params {
			inner.bound[param] = func(primed bool) any { return scope{s.translator, s.bound, primed}.value(n.args[i]) }
		}
		return inner.value(d.body)
	}
	_, notNumber := strconv.Atoi(name)
	switch {
	case len(n.args) > 0:
	case notNumber == nil:
		return term{name, "Int"}
	case s.bound[name] != nil:
		return s.bound[name](s.primed)
	case s.primed && s.declared[name+"'"] != nil:
		return s.declared[name+"'"]
	case s.declared[name] != nil:
		return s.declared[name]
	}
	panic(refuse(n.line, "%s has no translation", name))
}

func (s scope) quantified(n *node, i int) string {
	if i == len(n.names) {
		return s.text(n.args[i])
	}
	quantifier, op := "exists", "and"
	if n.op == `\A` {
		quantifier, op = "forall", "=>"
	}
	over := as[set](s, n.args[i])
	return s.quantify(quantifier, over.sort, func(x term) string {
		return call(op, over.has(x), s.with(n.names[i], x).quantified(n, i+1))
	})
}

// typeIn reads "x \in T" and "x \subseteq S" alike, and returns T or SUBSET S.
func typeIn(n *node) *node {
	if n.op == `\subseteq` {
		return &node{op: "SUBSET", args: n.args[1:], line: n.line}
	}
	return n.args[1]
}

func (s scope) member(v any, of *node) string {
	switch v := v.(type) {
	case set:
		if of.op == "SUBSET" {
			return s.quantify("forall", v.sort, func(x term) string { return call("=>", v.has(x), s.member(x, of.args[0])) })
		}
	case function:
		if of.op == "->" && s.domain(of.args[0]) == v.sort {
			return s.quantify("forall", v.sort, func(x term) string { return s.member(v.at(x), of.args[1]) })
		}
	case term:
		if of.op != "records" {
			return as[set](s, of).has(v)
		}
		var fields []string
		for i, name := range of.names {
			fields = append(fields, s.member(s.fields[v.sort+"."+name].at(v), of.args[i]))
		}
		return call("and", fields...)
	}
	panic(refuse(of.line, "the value cannot be in this set"))
}

func (s scope) equal(n *node, a, b any) string {
	switch a := a.(type) {
	case term:
		return call("=", a.text, like(n, a, b).text)
	case set:
		b := like(n, a, b)
		return s.quantify("forall", cmp.Or(a.sort, b.sort, "Int"), func(x term) string { return call("=", a.has(x), b.has(x)) })
	case function:
		return s.quantify("forall", a.sort, func(x term) string { return s.equal(n, a.at(x), like(n, a, b).at(x)) })
	case tuple:
		if b := like(n, a, b); len(a) == len(b) {
			items := []string{"true"}
			for i := range a {
				items = append(items, s.equal(n, a[i], b[i]))
			}
			return call("and", items...)
		}
	}
	panic(refuse(n.line, "the two sides cannot be compared"))
}

func choose(n *node, condition string, a, b any) any {
	switch a := a.(type) {
	case term:
		return term{call("ite", condition, a.text, like(n, a, b).text), a.sort}
	case set:
		b := like(n, a, b)
		return set{sort: cmp.Or(a.sort, b.sort), has: func(x term) string { return call("ite", condition, a.has(x), b.has(x)) }}
	case function:
		return function{a.sort, func(x term) any { return choose(n, condition, a.at(x), like(n, a, b).at(x)) }}
	}
	panic(refuse(n.line, "a choice between tuples has no translation"))
}

// like returns b, which must be of a's kind. z3 checks the sorts.
func like[T any](n *node, _ T, b any) T {
	v, ok := b.(T)
	if !ok {
		panic(refuse(n.line, "the two sides are of different kinds"))
	}
	return v
}
