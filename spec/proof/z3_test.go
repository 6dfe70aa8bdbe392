package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/braid/braid/internal/check/smt"
)

// edited reads a file, and replaces text that it has once.
func edited(t *testing.T, path, right, wrong string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(text), right); right != "" && n != 1 {
		t.Fatalf("%s has %q %d times, not once", path, right, n)
	}
	return strings.Replace(string(text), right, wrong, 1)
}

func translated(t *testing.T, text string) string {
	t.Helper()
	script, err := smt.Translate(text)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func refuted(t *testing.T, script string) []string {
	t.Helper()
	claims, err := smt.Check(t.Context(), script)
	if err != nil {
		t.Fatal(err)
	}
	return claims
}

func TestTheInvariantsAreInductiveAtAnySize(t *testing.T) {
	for _, module := range []string{"Places.tla", "Barrier.tla"} {
		t.Run(module, func(t *testing.T) {
			if claims := refuted(t, translated(t, edited(t, module, "", ""))); len(claims) > 0 {
				t.Errorf("z3 refutes:\n%s", strings.Join(claims, "\n"))
			}
		})
	}
}

func TestTheBarrierSeesEveryKeyAtAnyWidths(t *testing.T) {
	if claims := refuted(t, edited(t, "remainders.smt2", "", "")); len(claims) > 0 {
		t.Errorf("z3 refutes:\n%s", strings.Join(claims, "\n"))
	}
}

// Those that are named after a config of spec/tla have its fault, which TLC shows to break a guarantee.
func TestTheProofFailsForABrokenDesign(t *testing.T) {
	for _, c := range []struct{ name, module, right, wrong, want string }{
		{"HighWaterOnly", "Places.tla", `new.open = xip \cup xmax..(nextXid - 1)`, `new.open = {}`, "Place keeps BookmarksAreTrue"},
		{"XidBeforeLook", "Places.tla", `xip \cup xmax..(nextXid - 1)`, `xip`, "Place keeps BookmarksAreTrue"},
		{"NoWindBack", "Places.tla", `found' = Late(b) \cup`, `found' =`, "Look keeps LookIsTrue"},
		{"StampAtCall", "Places.tla", `![j] = stamp + 1]`, `![j] = 1]`, "Stamp keeps StampsAreInOrder"},
		{"CopiedXidRunning", "Places.tla", `b.cluster = cluster /\ Running(id)`, `Running(id)`, "Invariant implies NoLoss"},
		{"StampsNotRepaired", "Places.tla", ` /\ Repaired(n)`, ``, "Restore keeps BookmarksAreTrue"},
		{"a transaction in reverse", "Places.tla", `THEN stampOf[i] < stampOf[j]`, `THEN stampOf[i] > stampOf[j]`, "Place keeps LaneFIFO"},
		{"a commit that cannot happen", "Places.tla", `JobsOf({t}) \subseteq Arrived`, `t \in committed`, "Commit is possible"},
		{"NoBarrier", "Barrier.tla", ` /\ ~Held(e)`, ``, "Invariant implies KeyOrder"},
		{"BarrierWithoutGcd", "Barrier.tla", `ASSUME SeesEveryKey`, ``, "Invariant implies KeyOrder"},
		{"ShardsPlacedApart", "Barrier.tla", `Batch == ready \ placed`, `Batch == {e \in ready \ placed : e.shard = 0}`, "Place keeps AheadIsEarlier"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if claims := refuted(t, translated(t, edited(t, c.module, c.right, c.wrong))); !slices.Contains(claims, c.want) {
				t.Errorf("z3 refutes %q, and not %q", claims, c.want)
			}
		})
	}
}
