package smt

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// Check gives z3 a script in which each (check-sat) follows an (echo "sat: CLAIM") or an
// (echo "unsat: CLAIM"), and returns the claims that got the other answer. Anything
// else that z3 says, such as "unknown", is an error.
func Check(ctx context.Context, script string) (refuted []string, err error) {
	z3 := exec.CommandContext(ctx, "z3", "-T:300", "-in")
	z3.Stdin = strings.NewReader(script)
	out, err := z3.CombinedOutput()
	if z3.ProcessState == nil {
		return nil, fmt.Errorf("the proofs need z3 (on Debian: apt-get install z3; on macOS: brew install z3): %w", err)
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	for i := 0; i+1 < len(lines); i += 2 {
		want, claim, _ := strings.Cut(strings.Trim(lines[i], `"`), ": ")
		if got := lines[i+1]; !decided(want) || !decided(got) {
			return nil, fmt.Errorf("z3 did not decide:\n%s\n%s", lines[i], got)
		} else if got != want {
			refuted = append(refuted, claim)
		}
	}
	if asked := strings.Count(script, "(check-sat)"); err != nil || len(lines) != 2*asked {
		return nil, fmt.Errorf("z3 was asked %d questions, and ended with %s:\n%s", asked, z3.ProcessState, out)
	}
	return refuted, nil
}

func decided(answer string) bool { return answer == "sat" || answer == "unsat" }
