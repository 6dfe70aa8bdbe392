package mutate

import (
	"regexp"
	"slices"
	"strings"
)

// A word is a token of SQL, in capitals. One that opens or closes a group has the distance to the other end.
type word struct {
	text       string
	start, end int
	span       int
}

var wordPattern = regexp.MustCompile(`--.*|'(?:[^']|'')*'|"[^"]*"|<<\w+>>|\$\w*\$|[\w.]+|<<|>>|->>?|=>|:=|<[=>]|>=|@>|\S`)

// split reads the words of some SQL. Parentheses, brackets and CASE expressions are groups.
func split(text string) []word {
	var words []word
	var open []int
	for _, at := range wordPattern.FindAllStringIndex(text, -1) {
		w := word{text: strings.ToUpper(text[at[0]:at[1]]), start: at[0], end: at[1]}
		last := len(open) - 1
		switch {
		case strings.HasPrefix(w.text, "--"):
			continue
		case w.is("(", "[", "CASE"):
			open = append(open, len(words))
		case last >= 0 && w.is(")", "]", "END"):
			w.span = open[last] - len(words)
			words[open[last]].span, open = -w.span, open[:last]
		case w.is(";"):
			open = nil // a CASE that is still open is a statement
		}
		words = append(words, w)
	}
	return words
}

func (w word) is(texts ...string) bool { return slices.Contains(texts, w.text) }

// find returns the first of some words from a position on, outside any group, or the length if there is none.
func find(words []word, from int, texts ...string) int {
	for from < len(words) && !words[from].is(texts...) {
		from += 1 + max(words[from].span, 0)
	}
	return from
}
