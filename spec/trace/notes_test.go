package main

import (
	"encoding/json"
	"slices"
)

// note is one thing that the database told a client, or that the engine answered it.
// For a row, the other fields are its columns.
type note struct {
	What, Tx, Statement string
	Tick                int
	kept                bool // its write was committed

	ID, Pack, Lane int64
	JobIDs         []int64 `json:"job_ids"`
	KeyHashes      []int   `json:"key_hashes"`
	FirstSeq       int     `json:"first_seq"`
	LastSeq        int     `json:"last_seq"`
	LaneSeq        int     `json:"lane_seq"`
	PlaceOrder     int     `json:"place_order"`
	Floor          int     `json:"claimed_floor"`
	Shards         int     `json:"enqueue_shards"`
	Token          *int64
	Options        json.RawMessage
	Ranges, Lanes  []note

	Slot, To, Size, Width, Stamp, Began, Attempt int
	Outcome, State, Queue, Lock, Row             string
	More, Advisory, Shared, Waits                bool
}

// place is a shard and a lane_seq.
type place [2]int

func (n note) shard() int   { return int(n.Lane & 63) }
func (n note) place() place { return place{n.shard(), n.LaneSeq} }

// places returns those of a range or a receipt.
func (n note) places() (places []place) {
	for seq := n.FirstSeq; seq <= n.LastSeq; seq++ {
		places = append(places, place{n.shard(), seq})
	}
	return places
}

// ids returns a pack's jobs.
func (n note) ids() []int64 {
	ids := slices.Clone(n.JobIDs)
	for i := len(ids); i < n.Size; i++ {
		ids = append(ids, n.ID+int64(i))
	}
	return ids
}

// maxAttempts is that of a pack's i-th job. A pack has options for each job, or one set for all.
func (n note) maxAttempts(i int) int {
	var each []struct {
		Most int `json:"max_attempts"`
	}
	if json.Unmarshal(n.Options, &each) != nil && json.Unmarshal(slices.Concat([]byte("["), n.Options, []byte("]")), &each) != nil {
		return 0
	}
	return each[min(i, len(each)-1)].Most
}

// transaction is the notes of one, in order.
type transaction struct {
	client int
	notes  []note
	before int // a tick from before it began
	after  int // a tick from after it ended
}

// transactions cuts a client's notes. The last is only the tick that ends the one before.
func transactions(client int, notes []note) (all []transaction) {
	open := transaction{client: client}
	for _, n := range notes {
		if len(open.notes) > 0 && n.Tx != open.notes[0].Tx {
			open.after = n.Tick
			all, open = append(all, open), transaction{client: client, before: open.last()}
		}
		open.notes = append(open.notes, n)
	}
	return all
}

func (tx transaction) first() int { return tx.notes[0].Tick }
func (tx transaction) last() int  { return tx.notes[len(tx.notes)-1].Tick }

func (tx transaction) all(what ...string) []note {
	return slices.DeleteFunc(slices.Clone(tx.notes), func(n note) bool { return !slices.Contains(what, n.What) })
}

func (tx transaction) kept(what ...string) []note {
	return slices.DeleteFunc(tx.all(what...), func(n note) bool { return !n.kept })
}

func (tx transaction) has(what ...string) bool { return len(tx.all(what...)) > 0 }

// packs returns a producer's, even if they were rolled back. One of Braid's own steps that was rolled back did nothing.
func (tx transaction) packs() []note {
	return slices.DeleteFunc(tx.all("pack"), func(n note) bool { return n.JobIDs != nil && !n.kept })
}

// beforeStatementOf returns a tick from before the statement that made a note.
func (tx transaction) beforeStatementOf(n note) int {
	if at := slices.IndexFunc(tx.notes, func(o note) bool { return o.Statement == n.Statement }); at > 0 {
		return tx.notes[at-1].Tick
	}
	return tx.before
}

// find returns the first note that matches.
func find(notes []note, matches func(note) bool) (note, bool) {
	if at := slices.IndexFunc(notes, matches); at >= 0 {
		return notes[at], true
	}
	return note{}, false
}
