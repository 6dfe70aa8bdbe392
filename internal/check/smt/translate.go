// Package smt has z3 prove that a TLA+ module's invariant is inductive, for
// constants of any size. It translates a first-order part of TLA+ to SMT-LIB, and
// refuses the rest.
//
// The module defines Init, Next, TypeOK, Invariant and Guarantees. TypeOK gives each
// variable its type. A constant gets its type from an assumption "C \in T"; any
// other is a set that is not empty and may be infinite, and "C \subseteq [f : T]"
// gives its elements fields.
package smt

import (
	"fmt"
	"slices"
	"strings"
)

type translator struct {
	module
	script   strings.Builder
	declared map[string]any      // a variable is here twice, once with a prime
	fields   map[string]function // by sort and name
	fresh    int
}

// Translate returns a script for [Check]. It asks whether Init implies Invariant, each
// action keeps it and it implies Guarantees, and whether those premises can hold at all.
func Translate(text string) (script string, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = r.error
		default:
			panic(r)
		}
	}()
	t := &translator{module: parse(text), fields: map[string]function{}, declared: map[string]any{
		"TRUE": truth("true"), "FALSE": truth("false"), "BOOLEAN": wholeSort("Bool"),
		"Nat": set{sort: "Int", has: func(x term) string { return call(">=", x.text, "0") }},
	}}
	now := scope{translator: t, bound: map[string]func(bool) any{}}
	now.declareConstants()
	now.declareVariables()
	for _, a := range t.assumptions {
		t.say("assert", now.text(a))
	}

	invariant := t.defined("Invariant")
	implies := func(premise, title, verb string, then scope, conclusion *node) {
		t.say("push")
		t.say("assert", premise)
		t.ask("sat", title+" is possible", "true")
		for _, c := range conclusion.operands(`/\`) {
			t.ask("unsat", title+verb+c.title(), call("not", then.text(c)))
		}
		t.say("pop")
	}
	implies(now.text(t.defined("Init")), "Init", " implies ", now, invariant)
	implies(now.text(invariant), "Invariant", " implies ", now, t.defined("Guarantees"))
	for _, action := range t.defined("Next").operands(`\/`) {
		implies(call("and", now.text(invariant), now.text(action)), action.title(), " keeps ", now.next(), invariant)
	}
	return t.script.String(), nil
}

func (t *translator) defined(name string) *node {
	d, ok := t.definitions[name]
	if !ok {
		panic(refusal{fmt.Errorf("the module does not define %s", name)})
	}
	return d.body
}

func (t *translator) say(command string, args ...string) {
	fmt.Fprintf(&t.script, "(%s)\n", strings.Join(append([]string{command}, args...), " "))
}

func (t *translator) ask(want, claim, formula string) {
	fmt.Fprintf(&t.script, "(echo \"%s: %s\")\n(push) (assert %s) (check-sat) (pop)\n", want, claim, formula)
}

func wholeSort(sort string) set { return set{sort, func(term) string { return "true" }, true} }

// typeOf finds the first formula that reads "name \in T" or "name \subseteq S".
func typeOf(name string, formulas []*node) *node {
	at := slices.IndexFunc(formulas, func(n *node) bool {
		return (n.op == `\in` || n.op == `\subseteq`) && n.args[0].op == "name" && n.args[0].names[0] == name
	})
	if at < 0 {
		return nil
	}
	return typeIn(formulas[at])
}

func (s scope) declareConstants() {
	for _, name := range s.constants {
		typ := typeOf(name, s.assumptions)
		if typ != nil && (typ.op != "SUBSET" || typ.args[0].op != "records") {
			s.declared[name] = s.declare(name, nil, typ)(nil)
			continue
		}
		s.say("declare-sort", name, "0")
		s.declared[name] = wholeSort(name)
		if typ == nil {
			continue
		}
		for i, field := range typ.args[0].names {
			of := s.declare(name+"."+field, []string{name}, typ.args[0].args[i])
			s.fields[name+"."+field] = function{name, func(x term) any { return of([]string{x.text}) }}
		}
	}
}

func (s scope) declareVariables() {
	for _, name := range s.variables {
		typ := typeOf(name, s.defined("TypeOK").operands(`/\`))
		if typ == nil {
			panic(refusal{fmt.Errorf("TypeOK gives %s no type", name)})
		}
		s.declared[name], s.declared[name+"'"] = s.declare(name, nil, typ)(nil), s.declare(name+"'", nil, typ)(nil)
	}
}

// declare makes a symbol with arguments of the given sorts, and more for a function or a set.
// It returns the symbol's value at such arguments.
func (s scope) declare(name string, sorts []string, typ *node) func(args []string) any {
	symbol := "|" + name + "|"
	more := func(args []string, last string) []string { return append(slices.Clone(args), last) }
	switch typ.op {
	case "->":
		sort := s.domain(typ.args[0])
		of := s.declare(name, more(sorts, sort), typ.args[1])
		return func(args []string) any { return function{sort, func(x term) any { return of(more(args, x.text)) }} }
	case "SUBSET":
		sort := as[set](s, typ.args[0]).sort
		s.say("declare-fun", symbol, "("+strings.Join(more(sorts, sort), " ")+")", "Bool")
		return func(args []string) any {
			return set{sort: sort, has: func(x term) string { return call(symbol, more(args, x.text)...) }}
		}
	}
	sort := as[set](s, typ).sort
	s.say("declare-fun", symbol, "("+strings.Join(sorts, " ")+")", sort)
	return func(args []string) any { return term{call(symbol, args...), sort} }
}
