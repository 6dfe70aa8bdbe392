package tlc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A TLA+ value is an int, a string, a bool or one of these.
type (
	// Set is a set, in any order.
	Set []any
	// Seq is a sequence, a tuple, or a function on 1..n.
	Seq []any
	// Record is a record, or a state.
	Record map[string]any
	// Func is any other function, keyed by its formatted arguments.
	Func map[string]any
)

// Int returns a field that is a number, or 0.
func (r Record) Int(field string) int {
	n, _ := r[field].(int)
	return n
}

// Items returns the elements of a field that is a set or a sequence.
func (r Record) Items(field string) []any {
	if set, ok := r[field].(Set); ok {
		return set
	}
	seq, _ := r[field].(Seq)
	return seq
}

// Ints returns the numbers in a field that is a set, in order.
func (r Record) Ints(field string) (numbers []int) {
	for _, v := range r.Items(field) {
		if n, ok := v.(int); ok {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Format writes a value in TLA+, so that equal values give equal text.
func Format(v any) string {
	list := func(values []any) []string {
		texts := make([]string, len(values))
		for i, v := range values {
			texts[i] = Format(v)
		}
		return texts
	}
	pairs := func(m map[string]any, arrow string) []string {
		texts := make([]string, 0, len(m))
		for k, v := range m {
			texts = append(texts, k+arrow+Format(v))
		}
		slices.Sort(texts)
		return texts
	}
	switch v := v.(type) {
	case Set:
		texts := list(v)
		slices.Sort(texts)
		return "{" + strings.Join(slices.Compact(texts), ", ") + "}"
	case Seq:
		return "<<" + strings.Join(list(v), ", ") + ">>"
	case Record:
		return "[" + strings.Join(pairs(v, " |-> "), ", ") + "]"
	case Func:
		return "(" + strings.Join(pairs(v, " :> "), " @@ ") + ")"
	case string:
		return `"` + v + `"`
	case bool:
		return strings.ToUpper(strconv.FormatBool(v))
	default:
		return fmt.Sprint(v)
	}
}

// Parse reads a value as TLC prints it.
func Parse(text string) (any, error) {
	p := parser{rest: text}
	v := p.value()
	return v, p.end()
}

// parseState reads a conjunction of "variable = value".
func parseState(text string) (Record, error) {
	p, state := parser{rest: text}, Record{}
	for p.take(`/\`); p.err == nil; {
		name := p.word()
		p.expect("=")
		state[name] = p.value()
		if !p.take(`/\`) {
			break
		}
	}
	return state, p.end()
}

type parser struct {
	rest string
	err  error
}

func (p *parser) fail(want string) {
	if p.err == nil {
		p.err = fmt.Errorf("expected %s at %.20q", want, p.rest)
	}
}

func (p *parser) take(token string) (ok bool) {
	p.rest, ok = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return ok
}

func (p *parser) expect(token string) {
	if !p.take(token) {
		p.fail(token)
	}
}

func (p *parser) end() error {
	if strings.TrimSpace(p.rest) != "" {
		p.fail("the end")
	}
	return p.err
}

func (p *parser) word() string {
	rest := strings.TrimSpace(p.rest)
	end := strings.IndexAny(rest+" ", " \n,.)]}>")
	if quoted, err := strconv.QuotedPrefix(rest); err == nil {
		end = len(quoted)
	}
	w := rest[:end]
	if p.take(w); w == "" {
		p.fail("a value")
	}
	return w
}

// items calls item for each element, up to and including the closing token.
func (p *parser) items(separator, closing string, item func()) {
	if p.take(closing) {
		return
	}
	for item(); p.err == nil && p.take(separator); {
		item()
	}
	p.expect(closing)
}

func (p *parser) value() any {
	switch {
	case p.take("{"):
		set := Set{}
		p.items(",", "}", func() { set = append(set, p.value()) })
		return set
	case p.take("<<"):
		seq := Seq{}
		p.items(",", ">>", func() { seq = append(seq, p.value()) })
		return seq
	case p.take("["):
		record := Record{}
		p.items(",", "]", func() { name := p.word(); p.expect("|->"); record[name] = p.value() })
		return record
	case p.take("("):
		f := Func{}
		p.items("@@", ")", func() { key := Format(p.value()); p.expect(":>"); f[key] = p.value() })
		return f
	}
	w := p.word()
	n, err := strconv.Atoi(w)
	switch {
	case w == "TRUE" || w == "FALSE":
		return w == "TRUE"
	case err != nil:
		return strings.Trim(w, `"`)
	case !p.take(".."):
		return n
	}
	last, err := strconv.Atoi(p.word())
	if err != nil {
		p.fail("the end of an interval")
	}
	set := Set{}
	for ; n <= last; n++ {
		set = append(set, n)
	}
	return set
}
