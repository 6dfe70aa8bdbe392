package enginetest

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/braid/braid/impl"
)

// asciiFixture is a fixture whose database has the encoding SQL_ASCII.
func asciiFixture(t *testing.T) *fixture {
	t.Helper()
	host := emptyFixture(t)
	name := host.pool.Config().ConnConfig.Database + "_ascii"
	host.exec(`CREATE DATABASE ` + name + ` TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'`)
	t.Cleanup(func() {
		_, err := host.pool.Exec(context.Background(), `DROP DATABASE `+name+` WITH (FORCE)`)
		host.must(err)
	})
	f := host.reconnect(func(c *pgxpool.Config) { c.ConnConfig.Database = name })
	f.must(f.Migrate(f.ctx))
	f.stopClock()
	return f
}

// The database is SQL_ASCII, or has its own forms for bytes, times and intervals, in each of pgx's modes.
func TestTextBytesAndTimesSurviveAnySettings(t *testing.T) {
	t.Parallel()
	ascii, utf8 := asciiFixture(t), newFixture(t)
	utf8.stopClock()
	styles := []map[string]string{
		{"DateStyle": "German, DMY", "IntervalStyle": "sql_standard", "TimeZone": "Pacific/Kiritimati"},
		{"DateStyle": "SQL, DMY", "IntervalStyle": "iso_8601", "TimeZone": "Asia/Kolkata"},
		{"DateStyle": "Postgres, MDY", "IntervalStyle": "postgres_verbose", "TimeZone": "America/St_Johns"},
	}
	for i, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		for n, f := range []*fixture{utf8, ascii} {
			t.Run(mode.String()+" "+[]string{"UTF8", "SQL_ASCII"}[n], func(t *testing.T) {
				f := f.in(t).reconnect(func(c *pgxpool.Config) {
					c.ConnConfig.DefaultQueryExecMode = mode
					maps.Copy(c.ConnConfig.RuntimeParams, styles[(i+n)%len(styles)])
					c.ConnConfig.RuntimeParams["bytea_output"] = "escape"
					if mode == pgx.QueryExecModeSimpleProtocol { // pgx insists
						c.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
					}
				})
				f.liveInManyScripts(mode.String())
				if mode == pgx.QueryExecModeExec { // it watches for two seconds
					_, err := f.Doctor(f.ctx)
					f.must(err)
				}
			})
		}
	}
}

func (f *fixture) liveInManyScripts(tag string) {
	f.t.Helper()
	const text = "Émails € 😀 \u2028\u2029 \\u2028 <"
	due := f.job(f.enqueue(inQueue("clock", numbered(0, "")))[0].ID).EnqueuedAt.Add(time.Hour)
	job := impl.NewJob{
		Queue: text + tag, Kind: text, Args: json.RawMessage(`"\u00e9é"`), Key: "\x00\xff\\é", Timeout: 36 * time.Hour,
		Metadata: map[string]string{text: text}, RunAt: due, Unique: &impl.Unique{UntilEnded: true},
	}
	id := f.wantAdded(job)
	wantEqual(f, "from a batch", f.enqueue(job, job)[1].ID, id)
	f.exec(`SELECT braid.enqueue($1, $2, metadata => jsonb_build_object($2::text, $2::text), unique_fingerprint => sha256(convert_to($1, 'UTF8')),
		unique_period => '36 hours')`, job.Queue, text)
	wantEqual(f, "metadata from SQL", f.consume(job.Queue, 10)[0].Metadata, job.Metadata)
	wantEqual(f, "it is due on time", f.job(id).RunAt.Equal(due), true)
	f.passTime(time.Hour)
	f.maintain()

	claim := func() *impl.RawJob {
		got := f.claimFrom(job.Queue, 1)[0]
		wantEqual(f, "job", []any{got.ID, got.Kind, got.Key, got.Args, got.Metadata, got.Timeout},
			[]any{id, text, job.Key, job.Args, job.Metadata, job.Timeout})
		return got
	}
	f.must(f.ResumeCallback(f.ctx, f.park(claim(), time.Hour), job.Args))
	f.maintain()
	resumed := claim()
	wantEqual(f, "resumed with", resumed.Resumed, job.Args)
	f.must(f.Fail(f.ctx, resumed.Lease, impl.Permanent(errors.New(text))))
	page, err := f.Jobs(f.ctx, impl.JobFilter{Queue: job.Queue, Kind: text, Key: job.Key})
	f.must(err)
	wantEqual(f, "the error", page.Jobs[0].Errors[0].Error, text)
	f.redrive(id)
	job.Queue += "2"
	f.must(f.Move(f.ctx, id, job.Queue))
	f.wantDuplicateOf(id, job)

	_, err = f.Overview(f.ctx)
	f.must(err)
	_, err = f.Why(f.ctx, id)
	f.must(err)
	f.complete(claim())
}

// SQL fails a callback with a reason of long characters, one of which straddles the limit.
func TestAnErrorIsCutAt4KiBBetweenCharacters(t *testing.T) {
	t.Parallel()
	for _, f := range []*fixture{newFixture(t), asciiFixture(t)} {
		for _, start := range []string{"", "a", "ab", "abc"} {
			id := f.enqueue(with(numbered(1, ""), func(j *impl.NewJob) { j.MaxAttempts = 1 }))[0].ID
			f.exec(`SELECT braid.fail_callback($1, $2)`, f.park(f.wantClaim(1)[0], time.Hour), start+strings.Repeat("😀", 5000))
			f.maintain()
			got := f.job(id).Errors[0].Error
			wantEqual(f, "bytes kept", len(got), len(start)+(4096-len(start))/4*4)
			wantEqual(f, "it ends in a whole character", strings.HasSuffix(got, "😀"), true)
		}
	}
}

// A SQL_ASCII database takes any bytes as text, which a reader in UTF-8 could not be sent.
func TestSQLASCIIRefusesWhatUTF8Would(t *testing.T) {
	t.Parallel()
	f := asciiFixture(t)
	for _, name := range []string{"a\n", "\x7f", "\u0085", "\u009f", "\xe9", "\xc3", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"} {
		_, err := f.pool.Exec(f.ctx, `SELECT braid.enqueue('q', $1)`, name)
		f.wantCode(err, invalidParameter)
	}
	_, err := f.pool.Exec(f.ctx, `SELECT braid.enqueue('q', 'k', metadata => jsonb_build_object('a', $1::text))`, "\xe9")
	f.wantCode(err, "22021")
	f.exec(`SELECT braid.enqueue('q', $1)`, " ~\u00a0\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U000fffff\U0010ffff")
}
