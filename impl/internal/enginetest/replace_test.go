package enginetest

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/impl"
)

// edit is a numbered job that replaces its twin.
func edit(n int, key string) impl.NewJob { return uniqueJob(n, impl.Unique{Key: key, Replace: true}) }

func TestDebounce(t *testing.T) {
	f := stillFixture(t)
	debounced := func(n int, maxWait time.Duration) impl.NewJob {
		return delayedBy(10*time.Second, uniqueJob(n, impl.Unique{Key: maxWait.String(), Replace: true, MaxWait: maxWait}))
	}
	start := f.now()
	endless, bounded, brief := f.wantAdded(debounced(0, 0)), f.wantAdded(debounced(0, 25*time.Second)), f.wantAdded(debounced(0, time.Second))
	elsewhere := f.wantAdded(inQueue("other", debounced(0, 0)))
	wantEqual(f, "a wait that is over the longest", f.job(brief).RunAt.Sub(start), time.Second)
	f.must(f.Cancel(f.ctx, brief))
	for n, want := range [][]time.Duration{{18, 18}, {26, 25}, {34, 25}} {
		f.passTime(8 * time.Second)
		f.wantDuplicateOf(endless, debounced(n, 0))
		f.wantDuplicateOf(bounded, debounced(10+n, 25*time.Second))
		wantEqual(f, "run times", []time.Duration{f.job(endless).RunAt.Sub(start) / time.Second, f.job(bounded).RunAt.Sub(start) / time.Second}, want)
	}
	wantEqual(f, "the other queue's", f.viewed(elsewhere), []string{"scheduled 0"})

	// Past its longest wait a job is ready, and edits no longer put it off.
	f.passTime(time.Second)
	f.wantDuplicateOf(bounded, debounced(20, 25*time.Second))
	f.enqueue(numbered(99, ""))
	f.wantDuplicateOf(bounded, debounced(21, 25*time.Second))
	f.wantClaim(21, 99)
	next := f.wantAdded(debounced(22, 25*time.Second))
	wantEqual(f, "the next job's wait", f.job(next).RunAt.Sub(f.now()), 10*time.Second)

	// Without one, even a ready job waits again.
	f.passTime(9 * time.Second)
	f.maintain()
	f.wantState(endless, impl.StateReady)
	f.wantDuplicateOf(endless, debounced(3, 0))
	f.wantClaim()
	f.passTime(10 * time.Second)
	f.maintain()
	f.wantClaim(3, 22)
}

func TestAReplacedJobKeepsItsPlaceAndItsNeighbours(t *testing.T) {
	f := stillFixture(t)
	twin := func(n int) impl.NewJob { return uniqueJob(n, impl.Unique{Key: strconv.Itoa(n)}) }
	ids := f.enqueue(twin(1), twin(22), twin(333), twin(4), twin(55555))
	newer := with(edit(7777, "22"), func(j *impl.NewJob) {
		j.MaxAttempts, j.Timeout, j.Metadata = 3, time.Minute, map[string]string{"by": "ada"}
	})
	results := f.enqueue(edit(100, "1"), edit(0, "22"), newer, numbered(6, ""), edit(7, "new"), edit(8, "new"))
	wantEqual(f, "ids", []int64{results[0].ID, results[2].ID, results[5].ID}, []int64{ids[0].ID, ids[1].ID, results[4].ID})
	wantEqual(f, "the view", f.viewed(ids[1].ID), []string{"ready 7777"})
	f.maintain() // which applies those; the claim applies this
	f.wantDuplicateOf(ids[4].ID, edit(5, "55555"))
	jobs := f.wantClaim(100, 7777, 333, 4, 5, 6, 8)
	f.wantChanges(0)
	options := func(job *impl.RawJob) []any { return []any{job.ID, job.MaxAttempts, job.Timeout, job.Metadata["by"]} }
	wantEqual(f, "its options", options(jobs[1]), []any{ids[1].ID, 3, time.Minute, "ada"})
	wantEqual(f, "its neighbour's", options(jobs[2]), []any{ids[2].ID, 25, time.Duration(0), ""})
	f.wantAdded(edit(9, "22"))

	// A claim sizes its runs by this.
	f.placeAll("q")
	bytes := func() int { return queryOne[int](f, `SELECT sum(bytes) FROM braid.ranges`) }
	before := bytes()
	f.enqueue(edit(9999, "22"))
	f.maintain()
	wantEqual(f, "growth", bytes()-before, 3)
}

func TestReplaceInAStrictQueue(t *testing.T) {
	f := strictFixture(t)
	keyed := func(key string, job impl.NewJob) impl.NewJob { return with(job, func(j *impl.NewJob) { j.Key = key }) }
	ids := f.enqueue(numbered(1, "a"), keyed("a", edit(2, "x")), numbered(3, "a"), keyed("a", edit(4, "y")), delayedBy(time.Hour, edit(5, "z")))
	first := f.wantClaim(1)[0]
	f.wantDuplicateOf(ids[1].ID, keyed("a", edit(20, "x")))

	// A twin that belongs in another line or lane is cancelled.
	f.wantAdded(keyed("b", edit(40, "y")))
	f.wantAdded(atPriority(1, edit(50, "z")))
	f.wantState(ids[3].ID, impl.StateCancelled)
	f.wantState(ids[4].ID, impl.StateCancelled)
	f.maintain()
	f.wantClaim(50, 40)
	f.complete(first)
	f.wantOneByOne(20, 3)
}

func TestAnEditIsNeverDropped(t *testing.T) {
	f := stillFixture(t)
	f.wantAdded(uniqueJob(1, impl.Unique{Key: "k", UntilEnded: true}))
	f.wantClaim(1)
	id := f.wantAdded(edit(2, "k"))
	f.wantDuplicateOf(id, uniqueJob(3, impl.Unique{Key: "k"}))

	// Nor is any duplicate for a job that has been cancelled, though no step has applied that.
	f.must(f.cancelling(id).Commit(f.ctx))
	id = f.wantAdded(uniqueJob(4, impl.Unique{Key: "k"}))
	tx := f.cancelling(id)
	edited := f.spawnEnqueue(f.ctx, edit(5, "k"))
	f.awaitBlocked(1)
	f.must(errors.Join(tx.Commit(f.ctx), edited()))
	f.wantClaim(5)

	// The same where the cancel is of a job with a row of its own.
	tx = f.cancelling(f.wantAdded(delayedBy(time.Hour, edit(6, "k"))))
	edited = f.spawnEnqueue(f.ctx, edit(7, "k"))
	f.awaitBlocked(1)
	f.must(errors.Join(tx.Commit(f.ctx), edited()))
	f.wantClaim(7)
}

func TestReplaceInATransaction(t *testing.T) {
	atEachLevel(t, func(f *fixture, level pgx.TxIsoLevel) {
		f.stopClock()
		f.wantAdded(edit(1, "k"))
		tx := f.begin(level)
		f.enqueueTx(tx, edit(2, "k"))
		f.must(tx.Rollback(f.ctx))
		f.wantClaim(1)

		// A claim that meets an open edit runs neither the old arguments nor the new.
		f.wantAdded(edit(3, "k"))
		f.wantDuplicateOf(f.enqueue(edit(4, "k"))[0].ID, edit(5, "k"))
		tx = f.begin(level)
		f.enqueueTx(tx, edit(6, "k"), delayedBy(time.Hour, edit(7, "own")), edit(8, "own"), edit(9, "own"))
		f.impatient().wantClaim()
		f.enqueueTx(tx, edit(10, "k"))
		f.must(tx.Commit(f.ctx))
		f.maintain()
		f.wantClaim(9, 10)
	})
}

func TestUniqueKeyFromSQLMeetsGo(t *testing.T) {
	f := stillFixture(t)
	producer := f.asNewRole(`SELECT braid.grant_enqueue('%s')`)
	enqueue := func(arguments string) (result impl.Enqueued) {
		t.Helper()
		f.must(producer.pool.QueryRow(f.ctx, `SELECT braid.enqueue(`+arguments+`), -1, braid.was_duplicate()`).Scan(&result.ID, &result.Shard, &result.Duplicate))
		return result
	}
	twin := func(id int64) impl.Enqueued { return impl.Enqueued{ID: id, Shard: -1, Duplicate: true} }

	fromGo, fromSQL := f.wantAdded(edit(1, "é")), enqueue(`'q', 'k', '2', unique_key => 'b'`).ID
	wantEqual(f, "a duplicate", enqueue(`'q', 'k', '3', unique_key => 'é'`), twin(fromGo))
	f.wantDuplicateOf(fromSQL, edit(4, "b"))
	wantEqual(f, "another queue's", enqueue(`'other', 'k', unique_key => 'b'`).Duplicate, false)
	wantEqual(f, "another kind's", enqueue(`'other', 'kind', unique_key => 'b'`).Duplicate, false)
	byArgs := f.wantAdded(uniqueJob(5, impl.Unique{}))
	wantEqual(f, "by its arguments", enqueue(`'q', 'k', '5', unique_key => ''`), twin(byArgs))
	f.wantClaim(1, 4, 5)

	fromGo = f.wantAdded(edit(6, "b"))
	wantEqual(f, "an edit", enqueue(`'q', 'k', '7'::jsonb, unique_key => 'b', replace => true, run_at => 'infinity', max_wait => '5 s'`), twin(fromGo))
	wantEqual(f, "its wait", f.job(fromGo).RunAt.Sub(f.now()), 5*time.Second)
	f.must(f.Move(f.ctx, fromGo, "third"))
	wantEqual(f, "after a move", enqueue(`'third', 'k', '8', unique_key => 'b', replace => true`), twin(fromGo))
	wantEqual(f, "claimed", numbersOf(f.claimFrom("third", 2)), []int{8})

	for arguments, cause := range map[string]string{
		`replace => true`:   "needs unique_fingerprint or unique_key",
		`max_wait => '1 s'`: "needs unique_fingerprint or unique_key",
		`unique_key => 'k', unique_fingerprint => sha256('')`:            "not both",
		`unique_key => 'k', replace => true, unique_until_ended => true`: "until it is claimed",
		`unique_key => 'k', unique_period => '0'`:                        "must be positive",
		`unique_key => 'k', replace => true, unique_period => '1 s'`:     "until it is claimed",
		`unique_key => 'k', max_wait => '1 s'`:                           "max_wait needs replace",
		`unique_key => 'k', replace => true, max_wait => '0'`:            "positive and at most 100 years",
		`unique_key => 'k', replace => true, max_wait => '101 years'`:    "positive and at most 100 years",
	} {
		_, err := producer.pool.Exec(f.ctx, `SELECT braid.enqueue('q', 'k', `+arguments+`)`)
		if f.wantCode(err, "22023"); !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", arguments, err, cause)
		}
	}
	for _, unique := range []impl.Unique{
		{Replace: true, UntilEnded: true}, {Replace: true, Period: time.Second}, {MaxWait: time.Second}, {Replace: true, MaxWait: -1},
	} {
		f.wantErr(uniqueJob(1, unique).Validate(), impl.ErrInvalid)
	}
}

func TestArgumentsFromSQLKeepTheirBytesUnlessTheyAreJSONB(t *testing.T) {
	f := stillFixture(t)
	const typed, sorted = `{"b":1, "a":2}`, `{"a": 2, "b": 1}`
	for arguments, want := range map[string]string{
		`'q', 'k', $1`: typed, `'q'::varchar, 'k'::varchar, $1, 'key'::varchar`: typed, `'q'::text, 'k', args => $1, ordering_key => 'key'::bytea`: typed,
		`'q', 'k', $1::jsonb`: sorted, `'q'::varchar, 'k', $1::jsonb, 'key'`: sorted, `'q'::text, 'k', $1::jsonb, 'key'::bytea`: sorted,
	} {
		id := queryOne[int64](f, `SELECT braid.enqueue(`+arguments+`)`, json.RawMessage(typed))
		wantEqual(f, arguments, string(f.job(id).Args), want)
	}
}

// Editors, cancellers and a worker race on a few keys. Nothing may deadlock, run what was rolled back, or miss the last edit.
func TestTheLastEditRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const keys, edits = 3, 40
	var (
		mu      sync.Mutex
		ran     = map[int]bool{}
		editors errgroup.Group
	)
	stop := f.reconnect(nil).work(eager, numberKind.Handle(func(_ context.Context, job *numberJob) error {
		mu.Lock()
		defer mu.Unlock()
		if job.Args < 0 || ran[job.Args] {
			t.Errorf("job %d ran with %d, which was undone or has run", job.ID, job.Args)
		}
		ran[job.Args] = true
		return nil
	}))
	errUndo := errors.New("undo")
	for key := range keys {
		editors.Go(func() error {
			for n := 1; n <= edits; n++ {
				results, err := f.Enqueue(f.ctx, edit(key*100+n, strconv.Itoa(key)))
				if err != nil {
					return err
				}
				err = pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error {
					_, err := f.EnqueueTx(f.ctx, tx, edit(-1, strconv.Itoa(key)))
					if err == nil && n%2 == 0 {
						err = f.CancelTx(f.ctx, tx, results[0].ID)
					}
					if err == nil || errors.Is(err, impl.ErrWrongState) {
						return errUndo
					}
					return err
				})
				if !errors.Is(err, errUndo) {
					return err
				}
			}
			return nil
		})
	}
	f.must(editors.Wait())
	f.eventually("all has run", func() bool {
		return queryOne[int](f, `SELECT count(*) FROM braid.jobs WHERE state <> 'completed'`) == 0
	})
	f.must(stop())
	for key := range keys {
		wantEqual(f, "the last edit ran", ran[key*100+edits], true)
	}
}
