package mutate

import (
	"fmt"
	"regexp"
	"strings"
)

const callProbe = "probe.reached('" + ProbeName + "')"

// A definition is a function or a view, from CREATE to its last semicolon.
type definition struct {
	text   string // of the whole file
	words  []word
	name   string
	probe  []Splice
	faults []Fault
}

func sqlFaults(text string) (faults []Fault, err error) {
	words := split(text)
	for i := 0; i < len(words); i++ {
		start, body := i, find(words, i, ";", "$$", "ATOMIC", "RETURN")
		switch {
		case body == len(words):
			return nil, fmt.Errorf("the statement at byte %d does not end", words[start].start)
		case words[body].is("$$"):
			i = find(words, body+1, "$$")
		case words[body].is("ATOMIC"):
			i = find(words, body, "END")
		}
		if i = find(words, i, ";"); i < len(words) && words[start].is("CREATE") && words[start+3].is("FUNCTION", "VIEW") {
			d := &definition{text: text, words: words[start : i+1], name: strings.ToLower(words[start+4].text)}
			d.read(body - start)
			faults = append(faults, d.faults...)
		}
	}
	return faults, nil
}

func before(w word, text string) Splice { return Splice{w.start, w.start, text} }
func after(w word, text string) Splice  { return Splice{w.end, w.end, text} }

func (d *definition) read(body int) {
	last := len(d.words) - 1
	switch first := d.words[body]; first.text {
	case "$$", "ATOMIC":
		if find(d.words, 0, "PLPGSQL") < body {
			d.block(body+1, last-1)
			return
		}
		d.probe = []Splice{after(first, " SELECT "+callProbe+";")}
	case "RETURN":
		d.probe = []Splice{{first.start, first.end, "BEGIN ATOMIC SELECT " + callProbe + "; SELECT"}, after(d.words[last], " END;")}
	default:
		body = find(d.words, 0, "AS")
		d.probe = []Splice{after(d.words[body], " SELECT * FROM ("), before(d.words[last], ") probed WHERE (SELECT "+callProbe+")")}
	}
	d.expressions(body+1, last)
}

var takesLock = regexp.MustCompile(`^(PERFORM (braid\.(lock_|enter_gate|close_gate)|pg_advisory_)|EXECUTE format\('LOCK)`)

// block reads PL/pgSQL, a statement or the head of one at a time.
func (d *definition) block(from, to int) {
	begin := find(d.words, from, "BEGIN")
	probe := "IF " + callProbe + " THEN END IF; " // PERFORM would set FOUND
	entry := []Splice{after(d.words[begin], " "+probe)}
	d.probe = entry
	d.expressions(from, begin)
	for i, end := begin, 0; i < to; i = end + 1 {
		first := d.words[i]
		d.probe = []Splice{before(first, probe)}
		switch {
		case first.is("BEGIN", "DECLARE", "ELSE", "LOOP", "EXCEPTION") || strings.HasPrefix(first.text, "<<"):
			end = i
		case first.is("IF"):
			end = find(d.words, i, "THEN")
		case first.is("ELSIF", "WHEN", "CASE"):
			end, d.probe = find(d.words, i, "THEN"), entry
		case first.is("FOR", "FOREACH", "WHILE"):
			if end = find(d.words, i, "LOOP"); strings.HasPrefix(d.words[i-1].text, "<<") {
				d.probe = entry
			}
		default:
			end = min(find(d.words, i, ";"), to)
			if takesLock.MatchString(d.text[first.start:]) {
				d.add(DropLock, i, end, "NULL")
			} else if !first.is("END", "NULL", "RETURN") || first.is("RETURN") && d.words[i+1].is(";", "QUERY", "NEXT") {
				d.add(DropStatement, i, end, "NULL")
			}
		}
		d.expressions(i, end)
	}
}

// add replaces the words from one position up to another.
func (d *definition) add(rule Rule, from, to int, text string) {
	change := Splice{d.words[from].start, d.words[to-1].end, text}
	d.faults = append(d.faults, Fault{
		In: d.name, Rule: rule, Change: change, Probe: d.probe,
		Definition: d.text[d.words[0].start:change.Start] + text + d.text[change.End:d.words[len(d.words)-1].end],
	})
}

var triesLock = regexp.MustCompile(`^(BRAID\.TRY_\w+_LOCK|PG_TRY_ADVISORY_XACT_LOCK)$`)

func (d *definition) expressions(from, to int) {
	for i := from; i < to; i++ {
		w, next := d.words[i], d.words[i+1]
		if other, ok := opposites[w.text]; ok && !d.assigns(i) {
			d.add(FlipComparison, i, i+1, other)
		}
		if other, ok := shifted[w.text]; ok {
			d.add(ShiftBound, i, i+1, other)
		}
		switch {
		case w.is("IS") && next.is("NOT"):
			d.add(FlipComparison, i, i+2, "IS")
		case w.is("IS"):
			d.add(FlipComparison, i, i+1, "IS NOT")
		case w.is("+", "-") && next.is("1") && !d.words[i-1].is("(", ",", "SELECT", "ELSE", "THEN"):
			d.add(ShiftBound, i+1, i+2, "0")
		case w.is("FOR") && next.is("UPDATE", "KEY", "SHARE"):
			end := i + 1
			for d.words[end].is("UPDATE", "KEY", "SHARE", "SKIP", "LOCKED", "NOWAIT") {
				end++
			}
			d.add(DropLock, i, end, "")
		case triesLock.MatchString(w.text):
			d.add(DropLock, i, i+2+next.span, "true")
		case w.is("WHERE", "HAVING") && !d.joins(d.edge(i, 1)):
			d.add(DropCondition, i+1, d.edge(i, 1), "true")
		case d.joins(i):
			d.dropOperands(i)
		}
	}
}

// dropOperands drops the condition after an AND or an OR, and the one before it if that is the first.
func (d *definition) dropOperands(at int) {
	neutral := func(left, right word) string {
		if left.is("AND") || right.is("AND") {
			return "true"
		}
		return "false"
	}
	left, right := d.edge(at, -1), d.edge(at, 1)
	if !d.joins(left) {
		d.add(DropCondition, left+1, at, neutral(d.words[left], d.words[at]))
	}
	d.add(DropCondition, at+1, right, neutral(d.words[at], d.words[right]))
}

// edge returns the nearest word, in a direction, that is no part of the condition beside a position.
func (d *definition) edge(at, direction int) int {
	for at += direction; ; at += direction {
		switch w := d.words[at]; {
		case w.span*direction > 0:
			at += w.span
		case w.span != 0, d.joins(at), w.is("FROM") && !d.words[at-1].is("DISTINCT"),
			w.is(",", ";", ":=", "=>", "AS", "CROSS", "ELSE", "ELSIF", "EXCEPT", "FOR", "GROUP", "HAVING", "IF", "INTO", "JOIN", "LEFT", "LIMIT",
				"LOOP", "OFFSET", "ON", "ORDER", "PERFORM", "RETURN", "RETURNING", "SELECT", "THEN", "UNION", "WHEN", "WHERE", "WHILE", "WINDOW"):
			return at
		}
	}
}

// previous returns the nearest of some words before a position, in its group.
func (d *definition) previous(at int, texts ...string) word {
	for at--; at > 0 && d.words[at].span <= 0 && !d.words[at].is(texts...); at-- {
		at += d.words[at].span
	}
	return d.words[at]
}

// joins reports whether a word joins two conditions, which the AND of a BETWEEN does not.
func (d *definition) joins(at int) bool {
	return d.words[at].is("OR") || d.words[at].is("AND") && !d.previous(at, "BETWEEN", "AND", ";").is("BETWEEN")
}

// assigns reports whether a word is the equals sign of a SET or a RAISE.
func (d *definition) assigns(at int) bool {
	return d.words[at].is("=") && d.previous(at, "SET", "USING", "WHERE", "FROM", "ON", "RETURNING", "$$", ";").is("SET", "USING")
}
