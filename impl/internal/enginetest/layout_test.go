package enginetest

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// statement matches the start of SQL, or a call of one of the schema's functions.
var statement = regexp.MustCompile(
	`^.\s*(SELECT|INSERT|UPDATE|DELETE|WITH|SET|BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|LISTEN|NOTIFY|CREATE|ALTER|DROP|TRUNCATE|CALL|DO)\b|\bbraid\.\w+\(`)

// statements returns the string literals of a Go file that hold SQL.
func statements(source []byte) (found []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind == token.STRING && statement.MatchString(text) {
			found = append(found, text)
		}
	}
	return found
}

func TestOnlyTheStoreAndTheSchemaHoldSQL(t *testing.T) {
	t.Parallel()
	planted := "// SELECT braid.tidy()\nvar a, b, c = \"COMMIT\", `select braid.rotate()`, \"run braid migrate\""
	if found := statements([]byte(planted)); len(found) != 2 {
		t.Fatalf("of two planted statements, the check finds %v", found)
	}
	engine, inStore := os.DirFS("../.."), 0
	err := fs.WalkDir(engine, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(engine, file)
		switch found := statements(source); {
		case slices.Contains([]string{"internal/store", "internal/schema"}, path.Dir(file)):
			inStore += len(found)
		case len(found) > 0:
			t.Errorf("impl/%s has SQL, which belongs in a method of package store: %v", file, found)
		}
		return err
	})
	if err != nil || inStore == 0 {
		t.Fatalf("the check finds %d statements in the store: %v", inStore, err)
	}
}
