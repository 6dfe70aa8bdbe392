package compat_test

import (
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var (
	markdownCode = regexp.MustCompile("(?s:```(\\w*)(.*?)```)|`([^`\n]+)`")
	linkToGo     = regexp.MustCompile(`\]\(([^):]+\.go)\)`)
)

// shown holds the identifiers that a reader meets as code. One that stands before a dot is
// also there with its dot, as "impl." is.
type shown map[string]bool

// shownByDocs reads a source tree's README, docs and examples, and the Go files that they link to.
func shownByDocs(t *testing.T, root string) shown {
	t.Helper()
	s := shown{}
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/*.md", "examples/*/*.go"} {
		s.addFiles(t, filepath.Join(root, pattern))
	}
	return s
}

func (s shown) addFiles(t *testing.T, pattern string) {
	t.Helper()
	for _, path := range must(filepath.Glob(pattern))(t) {
		text := must(os.ReadFile(path))(t)
		if filepath.Ext(path) == ".go" {
			s.addCode(text)
			continue
		}
		for _, match := range markdownCode.FindAllSubmatch(text, -1) {
			if language, block := string(match[1]), match[2]; language == "go" {
				s.addCode(block)
			}
			s.addCode(match[3])
		}
		for _, match := range linkToGo.FindAllSubmatch(text, -1) {
			s.addFiles(t, filepath.Join(filepath.Dir(path), string(match[1])))
		}
	}
}

func (s shown) addCode(code []byte) {
	var words scanner.Scanner
	words.Init(token.NewFileSet().AddFile("", -1, len(code)), code, nil, 0)
	for previous := ""; ; {
		_, kind, word := words.Scan()
		switch kind {
		case token.EOF:
			return
		case token.IDENT:
			s[word] = true
		case token.PERIOD:
			s[previous+"."] = true
		}
		previous = word
	}
}
