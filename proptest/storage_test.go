package proptest_test

import (
	"fmt"
	"testing"

	"github.com/braid/braid/internal/check/harness"
)

// No history shows a pack, so triggers count the rows that are written.
var storage = []struct{ name, event, when string }{
	{"a pack of 100 jobs", "INSERT ON braid.packs", "NEW.size = 100"},
	{"a pack that is full by its bytes", "INSERT ON braid.packs", "NEW.size BETWEEN 2 AND 99 AND length(NEW.args) / NEW.size * (NEW.size + 1) > 6500"},
	{"a pack of unlike jobs", "INSERT ON braid.packs", "NEW.job_ids IS NULL AND NEW.options -> 1 IS NOT NULL"},
	{"a parked pack", "INSERT ON braid.blocked_jobs", "NEW.size > 1"},
	{"a carry of a part-finished pack", "UPDATE ON braid.ranges", "harness.ended(OLD.lane, OLD.first_seq, OLD.last_seq) BETWEEN 1 AND OLD.last_seq - OLD.first_seq"},
	{"a key filed with no line", "INSERT ON braid.filed_keys", "NEW.job_id IS NOT NULL AND NEW.line_after IS NULL AND NEW.turn = 1"},
	{"a turn on the agenda", "INSERT ON braid.agenda", "true"},
	{"a turn between the release lane and others", "INSERT ON braid.release_turns", "true"},
}

func countStorage(t *testing.T, h *harness.Harness) {
	t.Helper()
	sql := `
CREATE FUNCTION harness.count() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval(TG_ARGV[0]); RETURN NEW; END $$;
CREATE FUNCTION harness.ended(bigint, bigint, bigint) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(*) FROM braid.outcomes WHERE lane = $1 AND lane_seq BETWEEN $2 AND $3);`
	for i, s := range storage {
		sql += fmt.Sprintf(`
CREATE SEQUENCE harness.count_%d;
CREATE TRIGGER count_%[1]d BEFORE %[2]s FOR EACH ROW WHEN (%[3]s) EXECUTE FUNCTION harness.count('harness.count_%[1]d');`, i, s.event, s.when)
	}
	if _, err := h.Pool().Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
}

func (r reach) addStorage(t *testing.T, h *harness.Harness) {
	t.Helper()
	for i, s := range storage {
		var n int
		if err := h.Pool().QueryRow(t.Context(), "SELECT coalesce(pg_sequence_last_value($1::text::regclass), 0)", fmt.Sprint("harness.count_", i)).Scan(&n); err != nil {
			t.Fatal(err)
		}
		r[s.name] = n
	}
}
