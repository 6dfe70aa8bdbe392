package impl

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
)

const (
	defaultPageJobs = 50
	maxPageJobs     = 1000
	maxPageBytes    = 8 << 20
	// maxPageWindows is how many database calls look for matches before Jobs returns a short page.
	maxPageWindows = 64
	// windowJobs bounds one database call, during which a prune would have to wait.
	windowJobs = 50
)

// JobFilter selects jobs for [Client.Jobs]. An empty field matches all.
type JobFilter struct {
	_     extensible
	Queue string
	State State
	Kind  string
	// Key is the ordering key.
	Key string
	// Limit is the most jobs in a page, up to 1,000. The default is 50.
	Limit int
	// After is the Next of the page before, which had the same filter.
	After string
}

// JobPage is a page of jobs.
type JobPage struct {
	Jobs []JobInfo `json:"jobs"`
	// Next continues the listing. Only an empty Next marks the end: a page is cut short, even
	// to nothing, after a bounded search or at 8 MiB of arguments.
	Next string `json:"next,omitempty"`
}

// section is one place where jobs of one state are kept.
type section struct {
	state  State
	inRing bool
}

// Ready jobs come first because they are the cheapest to find. Running ones lie among those that have finished.
var sections = []section{
	{StateReady, true}, {StateRunning, true}, {StateBlocked, false}, {StateScheduled, false}, {StateWaiting, false},
	{StateDead, false}, {StateCompleted, true}, {StateCompleted, false}, {StateCancelled, true}, {StateCancelled, false},
}

// bookmark is a braid.bookmark in one of the sections. With no Major, it is the section's start.
type bookmark struct {
	Section int    `json:"s"`
	Major   *int64 `json:"a,omitempty"`
	Key     []byte `json:"k,omitempty"`
	Minor   *int64 `json:"b,omitempty"`
}

// Jobs lists jobs state by state: those in a lane by lane and place, blocked ones by key and line, and
// dead ones newest first. A page's cost does not grow with the backlog, though a kind or a key that few
// jobs have takes many pages to find, and so do running jobs among many that have just finished.
// A job that changes state meanwhile may be missed or listed twice.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) (JobPage, error) {
	page, err := c.jobs(ctx, filter)
	return page, failed("list jobs", err)
}

func (c *Client) jobs(ctx context.Context, f JobFilter) (JobPage, error) {
	f.Limit = cmp.Or(f.Limit, defaultPageJobs)
	at, err := f.start()
	if err != nil {
		return JobPage{}, err
	}
	page, bytes := JobPage{Jobs: []JobInfo{}}, 0
	for windows := 0; at.Section < len(sections); {
		if f.State != "" && sections[at.Section].state != f.State {
			at = bookmark{Section: at.Section + 1}
			continue
		}
		if len(page.Jobs) == f.Limit || bytes >= maxPageBytes || windows == maxPageWindows {
			next, err := json.Marshal(at)
			page.Next = base64.RawURLEncoding.EncodeToString(next)
			return page, err
		}
		windows++
		var found []JobInfo
		if found, at, err = c.readWindow(ctx, f, at, min(f.Limit-len(page.Jobs), windowJobs)); err != nil {
			return JobPage{}, err
		}
		for _, job := range found {
			bytes += len(job.Args)
		}
		page.Jobs = append(page.Jobs, found...)
	}
	return page, nil
}

// start checks the filter and returns where it begins.
func (f JobFilter) start() (at bookmark, err error) {
	switch {
	case f.Limit < 1 || f.Limit > maxPageJobs:
		return at, errorf(ErrInvalid, "the limit must be 1 to %d, not %d", maxPageJobs, f.Limit)
	case len(f.Key) > maxKeyBytes:
		return at, errorf(ErrInvalid, "key: %d bytes is over the limit of %d", len(f.Key), maxKeyBytes)
	case f.State != "" && !slices.ContainsFunc(sections, func(s section) bool { return s.state == f.State }):
		return at, errorf(ErrInvalid,
			"there is no state %q; use scheduled, ready, blocked, running, waiting, completed, cancelled or dead", f.State)
	}
	if f.After != "" {
		text, err := base64.RawURLEncoding.DecodeString(f.After)
		if err != nil || json.Unmarshal(text, &at) != nil || at.Section < 0 || at.Section >= len(sections) {
			return at, errorf(ErrInvalid, "the place to go on from is not one that a page of jobs gave")
		}
	}
	return at, cmp.Or(checkName("queue", cmp.Or(f.Queue, "any")), checkName("kind", cmp.Or(f.Kind, "any")))
}

// readWindow returns the jobs that one call finds after a bookmark, and the bookmark that follows them.
func (c *Client) readWindow(ctx context.Context, f JobFilter, at bookmark, limit int) (jobs []JobInfo, next bookmark, err error) {
	var key []byte
	if f.Key != "" {
		key = []byte(f.Key)
	}
	s := sections[at.Section]
	next = bookmark{Section: at.Section + 1}
	err = c.read(ctx, `SELECT l.major, l.key, l.minor, (l.job).* FROM braid.list_jobs($1, $2, $3, $4, $5, $6, $7, $8, $9) l`,
		[]any{s.inRing, string(s.state), orNull(f.Queue), orNull(f.Kind), key, at.Major, at.Key, at.Minor, limit},
		func(row scanner) error {
			mark := bookmark{Section: at.Section}
			job, err := scanJobInfo(rowAfter{row, []any{&mark.Major, &mark.Key, &mark.Minor}})
			if job.ID != 0 {
				jobs = append(jobs, job)
			} else {
				next = mark
			}
			return err
		})
	return jobs, next, err
}

// rowAfter is a row whose first columns go to leading, so that a scan starts after them.
type rowAfter struct {
	row     scanner
	leading []any
}

func (a rowAfter) Scan(dest ...any) error { return a.row.Scan(slices.Concat(a.leading, dest)...) }
