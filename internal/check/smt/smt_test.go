package smt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/braid/braid/internal/check/smt"
)

// The guarantee is the formula under test.
const module = `---- MODULE M ----
EXTENDS Naturals
CONSTANTS Things, It
ASSUME Things \subseteq [size : Nat]
ASSUME It \in Things
VARIABLES n, s, f
TypeOK == n \in Nat /\ s \subseteq Things /\ f \in [Things -> SUBSET Nat]
Init == n = 0 /\ s = {} /\ f = [x \in Things |-> {}]
Kept(v) == v' = v
Step == %s /\ Kept(s) /\ UNCHANGED <<f>>
Next == Step
Small == n < 2
Invariant == TypeOK /\ Small
Formula ==
%s
Guarantees == Formula
====`

func refuted(t *testing.T, step, formula string) []string {
	t.Helper()
	script, err := smt.Translate(fmt.Sprintf(module, step, formula))
	if err != nil {
		t.Fatalf("%s: %v", formula, err)
	}
	claims, err := smt.Check(t.Context(), script)
	if err != nil {
		t.Fatalf("%s: %v", formula, err)
	}
	return claims
}

func TestEachOperatorMeansWhatItDoesInTLA(t *testing.T) {
	for valid, invalid := range map[string]string{
		`n \in 0..1 /\ 3 - 1 - 1 = 1 /\ 1 + 2 >= 3`:                     `n \in 1..2`,
		`{1, 2} \ {2} = {1} /\ {1} \cap {2} = {}`:                       `{1} \cup {2} \subseteq {1}`,
		`~ n = 2 /\ (FALSE => FALSE) /\ n \notin {2}`:                   `~ n = 2 /\ n # 1`,
		`\A x \in s : x.size >= 0 /\ \E y \in s : y = x`:                `\E x \in s : TRUE`,
		`\A x \in {y \in s : y.size > 1} : x.size # 0`:                  `\A x \in Things, y \in Things : x = y`,
		`[f EXCEPT ![It] = {1}][It] = {1}`:                              `[f EXCEPT ![It] = {1}] = [x \in Things |-> {1}]`,
		`(IF n = 0 THEN {1} ELSE {n}) = {1}`:                            `IF n = 0 THEN TRUE ELSE FALSE`,
		`f[It] \in SUBSET Nat`:                                          `f \in [Things -> SUBSET {1}]`,
		"\\/ /\\ FALSE\n   /\\ FALSE\n\\/ TRUE":                         "/\\ FALSE\n/\\ \\/ FALSE\n   \\/ TRUE",
		"/\\ \\A x \\in s : TRUE \\* comment\n/\\ TRUE (* and\nmore *)": "/\\ \\A x \\in s \\ s : TRUE\n/\\ FALSE",
	} {
		if claims := refuted(t, "n' = 1", valid); len(claims) > 0 {
			t.Errorf("%s: z3 refutes %q", valid, claims)
		}
		if claims := refuted(t, "n' = 1", invalid); !slices.Equal(claims, []string{"Invariant implies Formula"}) {
			t.Errorf("%s: z3 refutes %q", invalid, claims)
		}
	}
}

func TestAnActionMustBePossibleAndKeepTheInvariant(t *testing.T) {
	for step, want := range map[string]string{
		"n' = n + 1":           "Step keeps Small",
		"n' = n - 1":           "Step keeps TypeOK",
		`n = 2 /\ UNCHANGED n`: "Step is possible",
	} {
		if claims := refuted(t, step, "TRUE"); !slices.Equal(claims, []string{want}) {
			t.Errorf("%s: z3 refutes %q, want %q", step, claims, want)
		}
	}
}

func TestWhatHasNoTranslationIsRefused(t *testing.T) {
	for _, formula := range []string{
		`Cardinality(s) = 0`, `n * 2 = 0`, `CHOOSE x \in s : TRUE`, `[x \in s |-> {}] = f`, `s = n`, `It.colour = 1`, `\E x \in SUBSET s : TRUE`, `(n = 1`,
	} {
		if _, err := smt.Translate(fmt.Sprintf(module, "TRUE", formula)); err == nil || !strings.HasPrefix(err.Error(), "line 1") {
			t.Errorf("%s: got %v, want an error with its line", formula, err)
		}
	}
}

func TestOnlyAnAnswerIsAnAnswer(t *testing.T) {
	for script, want := range map[string]string{
		`(set-option :rlimit 1) (declare-const x Int) (assert (> (* x x) 5)) (echo "sat: x") (check-sat)`: "z3 ",
		`(echo "unsat: x") (assert nonsense) (check-sat)`:                                                 "did not decide",
		`(exit) (echo "sat: x") (check-sat)`:                                                              "was asked 1",
	} {
		if _, err := smt.Check(t.Context(), script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := smt.Check(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "apt-get install z3") {
		t.Errorf("with no z3: got %v", err)
	}
}
