package enginetest

import (
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

const (
	invalidParameter = "22023"
	checkViolation   = "23514"
	million          = 1_000_000
)

func soaking() bool { return os.Getenv("BRAID_SOAK") != "" }

// enqueueFromSQL calls braid.enqueue with a job's fields.
func (f *fixture) enqueueFromSQL(j impl.NewJob) error {
	var timeout, metadata any
	if j.Timeout != 0 {
		timeout = j.Timeout
	}
	if j.Metadata != nil {
		metadata = j.Metadata
	}
	_, err := f.pool.Exec(f.ctx, `SELECT braid.enqueue($1, $2, $3::text::json, ordering_key => $4::bytea,
		priority => $5, max_attempts => $6, timeout => $7, metadata => $8)`,
		j.Queue, j.Kind, string(j.Args), []byte(j.Key), j.Priority, j.MaxAttempts, timeout, metadata)
	return err
}

func TestEachLimitOfAJobFromGoAndSQL(t *testing.T) {
	f := stillFixture(t)
	name := func(size int) string {
		return `'";%_\ $1.é😀` + strings.Repeat("é", 55) + strings.Repeat("x", size-126)
	}
	limits := []struct {
		name  string
		limit int
		named string // what a refusal must mention
		set   func(j *impl.NewJob, n int)
	}{
		{"arguments", 1 << 20, "1048576", func(j *impl.NewJob, n int) { j.Args = stringOfSize(n) }},
		{"arguments of many small values", 1 << 20, "1048576", func(j *impl.NewJob, n int) {
			values := "[" + strings.Repeat(`{"a":"[\""},`, n/12-1) + "0]"
			j.Args = json.RawMessage(values + strings.Repeat(" ", n-len(values)))
		}},
		{"nested arrays", 1000, "1000", func(j *impl.NewJob, n int) {
			j.Args = json.RawMessage(strings.Repeat("[", n) + strings.Repeat("]", n))
		}},
		{"nested objects with brackets in their strings", 1000, "1000", func(j *impl.NewJob, n int) {
			j.Args = json.RawMessage(strings.Repeat(`{"[\"{\\":`, n) + `"]]"` + strings.Repeat("}", n))
		}},
		{"queue name", 128, "128", func(j *impl.NewJob, n int) { j.Queue = name(n) }},
		{"kind name", 128, "128", func(j *impl.NewJob, n int) { j.Kind = name(n) }},
		{"ordering key", 1024, "1024", func(j *impl.NewJob, n int) {
			key := make([]byte, n)
			for i := range key {
				key[i] = byte(i * i / 3)
			}
			j.Key = string(key)
		}},
		{"metadata", 16 << 10, "16384", func(j *impl.NewJob, n int) { j.Metadata = map[string]string{"a": strings.Repeat(`"`, n-1)} }},
		{"priority", 4, "1 to 4", func(j *impl.NewJob, n int) { j.Priority = n }},
		{"attempts", million, "1000000", func(j *impl.NewJob, n int) { j.MaxAttempts = n }},
		{"time limit", 100 * 360 * 86400, "100 years", func(j *impl.NewJob, n int) { j.Timeout = time.Duration(n) * time.Second }},
	}
	for _, l := range limits {
		t.Run(l.name, func(t *testing.T) {
			f := f.in(t)
			job := impl.NewJob{Queue: "q", Kind: "k", Args: json.RawMessage("0"), Priority: 2, MaxAttempts: 25}
			l.set(&job, l.limit)
			// Strict, so that two of the keyed jobs pass through a line as well.
			f.must(f.UpdateQueue(f.ctx, job.Queue, func(s *impl.QueueSettings) { s.Strict = true }))
			f.enqueue(job)
			tx := f.begin(pgx.ReadCommitted)
			f.enqueueTx(tx, job)
			f.must(tx.Commit(f.ctx))
			f.must(f.enqueueFromSQL(job))
			claimed := f.consume(job.Queue, 10)
			wantEqual(f, "jobs", len(claimed), 3)
			for _, got := range claimed {
				if !slices.Equal(got.Args, job.Args) {
					t.Fatalf("the arguments came back as %d bytes, from %d", len(got.Args), len(job.Args))
				}
				wantEqual(f, "job", []any{got.Queue, got.Kind, got.Key, got.Priority, got.MaxAttempts, got.Timeout, got.Metadata["a"]},
					[]any{job.Queue, job.Kind, job.Key, job.Priority, job.MaxAttempts, job.Timeout, job.Metadata["a"]})
			}

			l.set(&job, l.limit+1)
			_, fromGo := f.Enqueue(f.ctx, numbered(1, ""), job)
			f.wantErr(fromGo, impl.ErrInvalid)
			fromSQL := f.enqueueFromSQL(job)
			f.wantCode(fromSQL, invalidParameter)
			for _, err := range []error{fromGo, fromSQL} {
				if !strings.Contains(err.Error(), l.named) || len(err.Error()) > 300 {
					t.Errorf("the refusal should be short and mention %s: %.400v", l.named, err)
				}
			}
			f.wantClaim()
		})
	}
}

func TestNamesMustBePrintableInGoAndSQL(t *testing.T) {
	f := stillFixture(t)
	for _, name := range []string{"", "a\nb", "a\x1b", "\x7f", "\u0085", "a\x00", "\xff"} {
		for _, job := range []impl.NewJob{{Queue: name, Kind: "k"}, {Queue: "q", Kind: name}} {
			job.Args, job.Priority, job.MaxAttempts = json.RawMessage("0"), 2, 25
			_, err := f.Enqueue(f.ctx, job)
			f.wantErr(err, impl.ErrInvalid)
			if f.enqueueFromSQL(job) == nil {
				t.Errorf("SQL took queue %q and kind %q", job.Queue, job.Kind)
			}
		}
	}
}

func TestTheLimitsOfAWidthAndOfAClaim(t *testing.T) {
	f := stillFixture(t)
	for _, width := range []int{0, 65} {
		f.wantErr(f.SetShards(f.ctx, "q", width), impl.ErrInvalid)
		_, err := f.pool.Exec(f.ctx, `INSERT INTO braid.queue_meta (queue, enqueue_shards) VALUES ('q', $1)`, width)
		f.wantCode(err, checkViolation)
	}
	f.setWidth(64)
	var jobs []impl.NewJob
	for lane := range 4 * 64 {
		jobs = append(jobs, atPriority(1+lane/64, numbered(lane, keyOn(lane%64, 64))))
	}
	f.enqueue(jobs...)
	_, err := f.Claim(f.ctx, "q", impl.ClaimOptions{Max: 10_001})
	f.wantErr(err, impl.ErrInvalid)
	f.wantClaim(counting(0, 255)...)
	f.wantDrained(256)
}

// It is not parallel, so that the memory which it measures is its own.
func TestAMillionJobsInOneCall(t *testing.T) {
	f := newFixture(t)
	jobs := slices.Repeat([]impl.NewJob{numbered(1, "")}, million+1)
	_, err := f.Enqueue(f.ctx, jobs...)
	f.wantErr(err, impl.ErrInvalid)

	jobs = jobs[:million]
	jobs[million-1] = numbered(2, "")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	results := f.enqueue(jobs...)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / million; each > 500 {
		t.Errorf("the call allocated %d bytes for each job", each)
	}
	f.wantCounts(map[impl.State]int64{impl.StateReady: million})
	wantEqual(f, "commits", queryOne[int](f, `SELECT count(DISTINCT xmin::text) FROM braid.packs`), 1)
	last := f.job(results[million-1].ID)
	wantEqual(f, "the last job's place and arguments", []any{last.LaneSeq, string(last.Args)}, []any{int64(million), "2"})
}

// soakFixture is for the limits of a whole database, which take minutes. Without BRAID_SOAK
// it runs them at a hundredth of their size.
func soakFixture(t *testing.T, full int) (f *fixture, size int) {
	t.Helper()
	if soaking() {
		return stillFixture(t), full
	}
	return stillFixture(t), full / 100
}

func TestAThousandQueues(t *testing.T) {
	f, queues := soakFixture(t, 1000)
	var jobs []impl.NewJob
	for n := range queues {
		jobs = append(jobs, inQueue("q"+strconv.Itoa(n), numbered(n, "")))
	}
	f.enqueue(jobs...)
	f.exec(`SELECT braid.enqueue('q' || n, 'k', to_json(-n)) FROM generate_series(0, $1 - 1) n`, queues)
	for n, job := range jobs {
		wantEqual(f, job.Queue, numbersOf(f.consume(job.Queue, 10)), []int{n, -n})
	}
	f.turnRing()
	wantEqual(f, "drained lanes", queryOne[int](f, `SELECT count(*) FROM braid.queue_claim_heads
		JOIN braid.queue_enqueue_heads USING (queue, priority, enqueue_shard) WHERE claim_seq = 3 AND next_seq = 3`), queues)
}

func TestAMillionJobsFromOneSQLStatement(t *testing.T) {
	f, jobs := soakFixture(t, million)
	f.exec(`SELECT count(braid.enqueue('q', 'k', to_json(n))) FROM generate_series(1, $1) n`, jobs)
	f.wantCounts(map[impl.State]int64{impl.StateReady: int64(jobs)})
	wantEqual(f, "claimed", numbersOf(f.claim(1000)), counting(1, 1000))
}

func TestTenMillionWaitingJobs(t *testing.T) {
	f, waiting := soakFixture(t, 10*million)
	f = f.alone()
	f.setWidth(2)
	f.enqueue(numberedRange(1, 1000, "")...)
	few := f.stepCosts()
	jobs := slices.Repeat([]impl.NewJob{numbered(1, "")}, waiting/10)
	for range 10 {
		f.enqueue(jobs...)
		f.passTime(keptFor)
		f.maintain()
	}
	for step, cost := range f.stepCosts() {
		f.wantNoDearer(step, cost, few[step])
	}
	counts, err := f.Counts(f.ctx, "q")
	f.must(err)
	wantEqual(f, "ready", counts[impl.StateReady], int64(waiting+1000-6))
}

func TestAMillionLiveKeys(t *testing.T) {
	f, keys := soakFixture(t, million)
	f = f.alone()
	f.setStrict(true)
	runOneKey := func() {
		f.enqueue(numberedRange(1, 3, "free")...)
		wantEqual(f, "the free key's jobs", numbersOf(f.consume("q", 10)), []int{1, 2, 3})
	}
	runOneKey()
	base := f.rowsRead(runOneKey)

	f.enqueue(acrossKeys(1, keys, keys)...)
	var last *impl.RawJob
	for range keys / 10_000 {
		last = f.claim(10_000)[9999]
	}
	wantEqual(f, "keys held", queryOne[int](f, `SELECT count(*) FROM braid.key_holders`), keys)
	f.wantNoDearer("one more key", f.rowsRead(runOneKey), base)
	f.enqueue(numbered(0, last.Key))
	f.wantClaim()
	f.complete(last)
	f.wantClaim(0)
}
