package enginetest

import (
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
	"github.com/braid/braid/impl/internal/pack"
)

func TestKeysAreRoutedByTheVectorsInGoAndSQL(t *testing.T) {
	f := stillFixture(t)
	text, err := os.ReadFile("testdata/routing-vectors.tsv")
	f.must(err)
	var vectors [][]string
	for line := range strings.Lines(string(text)) {
		vectors = append(vectors, strings.Fields(line))
	}
	header, vectors := vectors[0], vectors[1:]
	if len(vectors) == 0 {
		t.Fatal("there are no vectors")
	}

	var jobs []impl.NewJob
	for _, vector := range vectors {
		key, err := hex.DecodeString(vector[0])
		f.must(err)
		wantEqual(f, "Go's hash of "+vector[0], strconv.FormatUint(pack.Hash(string(key)), 10), vector[1])
		wantEqual(f, "SQL's hash of "+vector[0], queryOne[string](f, `SELECT braid.key_hash($1)::text`, key), vector[1])
		jobs = append(jobs, numbered(1, string(key)))
	}
	for column := 2; column < len(header); column++ {
		width, err := strconv.Atoi(strings.TrimPrefix(header[column], "width_"))
		f.must(err)
		f.setWidth(width)
		batch := f.enqueue(jobs...)
		tx := f.begin(pgx.ReadCommitted)
		for i, vector := range vectors {
			var id int64
			var fromSQL int
			f.must(tx.QueryRow(f.ctx, `SELECT braid.enqueue('q', 'k', '1', ordering_key => $1::bytea)`, []byte(jobs[i].Key)).Scan(&id))
			f.must(tx.QueryRow(f.ctx, `SELECT (job).shard FROM braid.find_job($1)`, id).Scan(&fromSQL))
			got := fmt.Sprint(batch[i].Shard, f.enqueueTx(tx, jobs[i])[0].Shard, fromSQL)
			want := strings.Join([]string{vector[column], vector[column], vector[column]}, " ")
			wantEqual(f, fmt.Sprintf("shard of %s at width %d in a batch, alone and from SQL", vector[0], width), got, want)
		}
		f.must(tx.Rollback(f.ctx))
	}
}

func TestATextKeyIsRoutedByItsUTF8AndAnEmptyKeyIsNone(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(64)
	const key = "Zürich/客户-7"
	id := queryOne[int64](f, `SELECT braid.enqueue('q', 'k', '1', ordering_key => $1)`, key)
	wantEqual(f, "shard", f.job(id).Shard, f.enqueue(numbered(2, key))[0].Shard)

	f.exec(`SELECT braid.enqueue('q', 'k', '3', ordering_key => '') FROM generate_series(1, 20)`)
	wantEqual(f, "jobs with no key, and whether they spread", queryOne[string](f,
		`SELECT count(*) || ' ' || (count(DISTINCT enqueue_shard) > 1) FROM braid.jobs WHERE ordering_key IS NULL`), "20 true")
}

func TestTheRotorPicksOneShardForEachGroupOfACall(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(4)
	var jobs []impl.NewJob
	for n := range 300 {
		jobs = append(jobs, with(numbered(n, ""), func(j *impl.NewJob) { j.Priority, j.Kind = 1+n%2, "k"+strconv.Itoa(n%3) }))
	}
	used := map[[2]int]int{}
	for range 4 {
		results := f.enqueue(jobs...)
		for i, result := range results {
			wantEqual(f, "shard", result.Shard, results[i%2].Shard)
			used[[2]int{jobs[i].Priority, result.Shard}]++
		}
	}
	wantEqual(f, "lanes used by four calls", len(used), 8)
}

func TestARunningClientFollowsANewWidth(t *testing.T) {
	f := stillFixture(t)
	key := keyOn(31, 32)
	wantEqual(f, "shard at width 1", f.enqueue(numbered(1, key))[0].Shard, 0)

	f.maintain() // which gives the queue its row
	f.exec(`UPDATE braid.queue_meta SET enqueue_shards = 32`)
	wantEqual(f, "shard at width 32", f.enqueue(numbered(2, key))[0].Shard, 31)

	f.another().setWidth(8)
	tx := f.begin(pgx.ReadCommitted)
	wantEqual(f, "shard at width 8", f.enqueueTx(tx, numbered(3, key), numbered(4, key))[1].Shard, 7)
	f.must(tx.Commit(f.ctx))
	f.wantClaim(1, 2, 3, 4)
}

func TestABatchIsSentAgainOnlyWhenItsWidthWasStale(t *testing.T) {
	f := stillFixture(t)
	f.setWidth(4)
	counter := stepCounter{function: "braid.enqueue_packs("}
	producer := f.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Tracer = &counter })
	for _, want := range []int32{2, 1} {
		producer.enqueue(acrossKeys(1, 10, 10)...)
		wantEqual(f, "calls", counter.calls.Swap(0), want)
	}
}
