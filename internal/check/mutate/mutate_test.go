package mutate_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/braid/braid/internal/check/mutate"
)

func faultsOf(t *testing.T, sql, goCode string) []mutate.Fault {
	t.Helper()
	faults, err := mutate.All(fstest.MapFS{
		mutate.SQLDir + "/a.sql":   {Data: []byte(sql)},
		mutate.WorkerDir + "/a.go": {Data: []byte("package worker\n" + goCode)},
	}, 1)
	if err != nil {
		t.Fatal(err)
	}
	return faults
}

func plpgsql(body string) string {
	return "CREATE OR REPLACE FUNCTION braid.f() RETURNS void LANGUAGE plpgsql SET jit = off AS $$ BEGIN " + body + " END $$;"
}

func TestEachRuleMakesItsFaultsAndNoOthers(t *testing.T) {
	for _, tc := range []struct{ name, sql, goCode, want string }{
		{name: "a view", sql: "CREATE OR REPLACE VIEW braid.v AS SELECT a + 1, 'x < y' FROM t WHERE a < b; -- c = d",
			want: "1 → 0; < → <=; < → >=; a < b → true"},
		{name: "conditions", sql: "CREATE OR REPLACE FUNCTION braid.f() RETURNS boolean LANGUAGE sql RETURN a OR b BETWEEN c AND d AND (e OR f(g, h));",
			want: "(e OR f(g, h)) → true; a → false; b BETWEEN c AND d → true; e → false; f(g, h) → false"},
		{name: "an update", sql: plpgsql("UPDATE t SET a = b WHERE c IS NULL;"),
			want: "IS → IS NOT; UPDATE t SET a = b WHERE c IS NULL → NULL; c IS NULL → true"},
		{name: "branches", sql: plpgsql("IF CASE WHEN a THEN b END THEN v := 2; ELSE RETURN; END IF; RETURN v;"),
			want: "RETURN → NULL; v := 2 → NULL"},
		{name: "locks", sql: plpgsql("PERFORM braid.enter_gate(); RETURN (SELECT braid.try_place_lock(q) FOR UPDATE SKIP LOCKED);"),
			want: "FOR UPDATE SKIP LOCKED → ; PERFORM braid.enter_gate() → NULL; braid.try_place_lock(q) → true"},
		{name: "Go", goCode: "func f() {\nm.Lock()\ndefer m.Unlock()\nn := k - 1\nif a && n == b {\ng()\n}\n}",
			want: "1 → 0; == → !=; a → (true || …); g() → if false { … }; m.Lock() defer m.Unlock() → ; n == b → (true || …)"},
	} {
		var got []string
		for _, f := range faultsOf(t, tc.sql, tc.goCode) {
			got = append(got, f.Shown[strings.Index(f.Shown, "«")+len("«"):strings.Index(f.Shown, "»")])
		}
		if slices.Sort(got); strings.Join(got, "; ") != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, strings.Join(got, "; "), tc.want)
		}
	}
}

func TestAChangeElsewhereLeavesAFaultItsIDAndItsRank(t *testing.T) {
	ids := func(faults []mutate.Fault) (ids []string) {
		for _, f := range faults {
			if f.In == "braid.f" {
				ids = append(ids, f.ID)
			}
		}
		return ids
	}
	sql := plpgsql("PERFORM a < b AND c > d OR e = f;")
	alone, beside := ids(faultsOf(t, sql, "")), ids(faultsOf(t, "CREATE OR REPLACE VIEW braid.v AS SELECT a < b;\n"+sql, "func f() { g() }"))
	if len(alone) != 9 || !slices.Equal(alone, beside) {
		t.Errorf("got %v alone, and %v beside other code", alone, beside)
	}
}

func TestEveryFileOfTheEngineHasFaultsWithIDsOfTheirOwn(t *testing.T) {
	faults, err := mutate.All(os.DirFS("../../.."), 1)
	if err != nil {
		t.Fatal(err)
	}
	ids, paths := map[string]bool{}, map[string]bool{}
	for _, f := range faults {
		if ids[f.ID] {
			t.Errorf("two faults have the ID of %s", f.Shown)
		}
		ids[f.ID], paths[f.Path] = true, true
	}
	files, err := os.ReadDir("../../../" + mutate.SQLDir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if !paths[mutate.SQLDir+"/"+file.Name()] {
			t.Errorf("%s has no fault", file.Name())
		}
	}
}
