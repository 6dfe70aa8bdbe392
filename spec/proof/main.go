// Command proof prints the SMT-LIB script that the tests give z3 for a module:
//
//	go run ./spec/proof spec/proof/Places.tla | z3 -in
//
// z3 then prints each claim after the answer that it needs, and its own answer below.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/braid/braid/internal/check/smt"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "proof:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("name one module, such as spec/proof/Places.tla")
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	script, err := smt.Translate(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	_, err = fmt.Print(script)
	return err
}
