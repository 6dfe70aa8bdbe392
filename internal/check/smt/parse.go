package smt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A node is an operator and its operands. A name, with or without arguments, has
// the op "name". A binder has one operand for each of its names, and then its body.
type node struct {
	op    string
	names []string
	args  []*node
	line  int
}

type definition struct {
	params []string
	body   *node
}

type module struct {
	constants, variables []string
	assumptions          []*node
	definitions          map[string]definition
}

// A refusal is text that has no translation. It travels as a panic, up to Translate.
type refusal struct{ error }

func refuse(line int, format string, args ...any) refusal {
	return refusal{fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))}
}

type token struct {
	text         string
	line, column int
}

var (
	ignored = regexp.MustCompile(`(?s:\(\*.*?\*\))|\\\*.*|-{4,}( MODULE \w+ -{4,})?|={4,}`)
	visible = regexp.MustCompile(`[^\n]`)
	lexeme  = regexp.MustCompile(`\\?\w+|/\\|\\/|\|->|->|<<|>>|==|=>|<=|>=|\.\.|\S`)
	word    = regexp.MustCompile(`^\w+$`)
)

// precedence is TLA+'s. TLC refuses whatever mixture that leaves ambiguous.
var precedence = map[string]int{
	"=>": 1, `/\`: 3, `\/`: 3,
	"=": 5, "#": 5, "<": 5, "<=": 5, ">": 5, ">=": 5, `\in`: 5, `\notin`: 5, `\subseteq`: 5,
	`\cup`: 8, `\cap`: 8, `\`: 8, "..": 9, "+": 10, "-": 11,
}

var prefixPrecedence = map[string]int{"~": 4, "SUBSET": 8, "UNCHANGED": 15}

type parser struct {
	tokens []token // the last is empty
	// margin is the column of the innermost list's bullets, which no item reaches.
	margin int
}

func parse(text string) module {
	text = ignored.ReplaceAllStringFunc(text, func(s string) string { return visible.ReplaceAllString(s, " ") })
	p, lines := parser{margin: -1}, strings.Split(text, "\n")
	for i, line := range lines {
		for _, at := range lexeme.FindAllStringIndex(line, -1) {
			p.tokens = append(p.tokens, token{line[at[0]:at[1]], i + 1, at[0]})
		}
	}
	p.tokens = append(p.tokens, token{line: len(lines)})

	m := module{definitions: map[string]definition{}}
	p.expect("EXTENDS")
	p.expect("Naturals")
	for p.peek() != "" {
		switch {
		case p.take("CONSTANTS"):
			m.constants = append(m.constants, p.words()...)
		case p.take("VARIABLES"):
			m.variables = append(m.variables, p.words()...)
		case p.take("ASSUME"):
			m.assumptions = append(m.assumptions, p.expression(0))
		default:
			name, d := p.word(), definition{}
			if p.take("(") {
				d.params = p.words()
				p.expect(")")
			}
			p.expect("==")
			d.body = p.expression(0)
			m.definitions[name] = d
		}
	}
	return m
}

func (p *parser) peek() string {
	if p.tokens[0].column <= p.margin {
		return ""
	}
	return p.tokens[0].text
}

func (p *parser) take(text string) bool {
	found := p.peek() == text
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.take(text) {
		panic(refuse(p.tokens[0].line, "expected %s, not %q", text, p.tokens[0].text))
	}
}

func (p *parser) word() string {
	text := p.peek()
	if !word.MatchString(text) {
		panic(refuse(p.tokens[0].line, "expected a name, not %q", p.tokens[0].text))
	}
	p.take(text)
	return text
}

func (p *parser) words() []string {
	words := []string{p.word()}
	for p.take(",") {
		words = append(words, p.word())
	}
	return words
}

// until reads an expression and the token that ends it.
func (p *parser) until(closing string) *node {
	n := p.expression(0)
	p.expect(closing)
	return n
}

func (p *parser) list(closing string) (items []*node) {
	for !p.take(closing) {
		if len(items) > 0 {
			p.expect(",")
		}
		items = append(items, p.expression(0))
	}
	return items
}

// bind reads "x SEPARATOR S, y SEPARATOR T" into n.
func (p *parser) bind(n *node, separator, closing string) {
	for more := true; more; more = p.take(",") {
		n.names = append(n.names, p.word())
		p.expect(separator)
		n.args = append(n.args, p.expression(0))
	}
	p.expect(closing)
}

func (p *parser) second() string { return p.tokens[min(1, len(p.tokens)-1)].text }

func (p *parser) expression(above int) *node {
	n := p.operand()
	for op := p.peek(); precedence[op] > above; op = p.peek() {
		p.take(op)
		n = &node{op: op, line: n.line, args: []*node{n, p.expression(precedence[op])}}
	}
	return n
}

func (p *parser) operand() *node {
	first := p.tokens[0]
	n := &node{op: p.peek(), line: first.line}
	switch {
	case n.op == `/\` || n.op == `\/`:
		outer := p.margin
		for p.tokens[0].column == first.column && p.take(n.op) {
			p.margin = first.column
			n.args = append(n.args, p.expression(0))
			p.margin = outer
		}
	case p.take(`\A`) || p.take(`\E`):
		p.bind(n, `\in`, ":")
		n.args = append(n.args, p.expression(0))
	case p.take("IF"):
		n.args = []*node{p.until("THEN"), p.until("ELSE"), p.expression(0)}
	case prefixPrecedence[n.op] > 0:
		p.take(n.op)
		n.args = []*node{p.expression(prefixPrecedence[n.op])}
	default:
		return p.suffixes(p.atom(n))
	}
	return n
}

func (p *parser) atom(n *node) *node {
	switch {
	case p.take("("):
		return p.until(")")
	case p.take("<<"):
		n.args = p.list(">>")
	case p.take("{"):
		if p.second() != `\in` {
			n.args = p.list("}")
			break
		}
		n.op = "filter"
		p.bind(n, `\in`, ":")
		n.args = append(n.args, p.until("}"))
	case p.take("["):
		p.brackets(n)
	default:
		n.op, n.names = "name", []string{p.word()}
		if p.take("(") {
			n.args = p.list(")")
		}
	}
	return n
}

func (p *parser) brackets(n *node) {
	switch n.op = p.second(); n.op {
	case ":":
		n.op = "records"
		p.bind(n, ":", "]")
	case `\in`:
		n.op = "|->"
		p.bind(n, `\in`, "|->")
		n.args = append(n.args, p.until("]"))
	case "EXCEPT":
		function := p.until("EXCEPT")
		p.expect("!")
		p.expect("[")
		at := p.until("]")
		p.expect("=")
		n.args = []*node{function, at, p.until("]")}
	default:
		n.op, n.args = "->", []*node{p.until("->"), p.until("]")}
	}
}

func (p *parser) suffixes(n *node) *node {
	for op := p.peek(); slices.Contains([]string{"'", ".", "["}, op); op = p.peek() {
		p.take(op)
		n = &node{op: op, line: n.line, args: []*node{n}}
		switch op {
		case ".":
			n.names = []string{p.word()}
		case "[":
			n.args = append(n.args, p.until("]"))
		}
	}
	return n
}

// operands flattens a conjunction or a disjunction.
func (n *node) operands(op string) (flat []*node) {
	if n.op != op {
		return []*node{n}
	}
	for _, arg := range n.args {
		flat = append(flat, arg.operands(op)...)
	}
	return flat
}

// title is the name that a formula ends in, such as that of an action under its quantifiers.
func (n *node) title() string {
	switch n.op {
	case "name":
		return n.names[0]
	case `\E`, `/\`:
		return n.args[len(n.args)-1].title()
	}
	return fmt.Sprint("the formula at line ", n.line)
}
