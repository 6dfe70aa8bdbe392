package model

import (
	"slices"
	"time"
)

// Token lets an outside system answer one attempt.
type Token struct {
	Job   JobID
	Lease Place
}

// Verdict is what an answer asks for.
type Verdict string

// The three answers to a callback.
const (
	CompleteJob Verdict = "complete"
	FailJob     Verdict = "fail"
	ResumeJob   Verdict = "resume"
)

// Answer is an outside system's reply.
type Answer struct {
	Verdict Verdict
	Payload string        // for ResumeJob
	Delay   time.Duration // of the retry, for FailJob
}

// callback belongs to a job's latest attempt.
type callback struct {
	token  Token
	answer Answer
	// outlives says that the token was given out after a CompleteTx, which so could not void it. Its answer has no effect.
	outlives bool
}

// Callback returns the token of a running attempt. It decides nothing, so it does not wait for an open CompleteTx.
func (s State) Callback(lease Place) (State, Token, error) {
	return query(s, Env{}, func(d *draft) Token {
		e := d.at(lease)
		if !d.require(e != nil && e.Claimed && !e.Ended, ErrLeaseLost) {
			return Token{}
		}
		j := d.jobs[e.Job]
		j.callback.token = Token{j.ID, lease}
		d.put(j, Running)
		return j.callback.token
	})
}

// Wait ends an attempt. The job waits until its answer is applied.
func (s State) Wait(env Env, lease Place, timeout time.Duration) (State, error) {
	return s.finish(env, lease, func(d *draft, j Job) { d.postpone(j, Waiting, timeout) })
}

// Answer records an answer, whether or not the job is waiting yet. A token works
// once, and not after its attempt has ended another way.
func (s State) Answer(env Env, t Token, a Answer) (State, error) {
	return s.step(env, func(d *draft) {
		j := d.jobs[t.Job]
		d.require(a.Verdict == CompleteJob || a.Verdict == FailJob || a.Verdict == ResumeJob, ErrInvalid)
		open := j.callback.token == t && t != Token{} && !j.Answered()
		voiding := d.anyTx(func(tx Tx) bool { return slices.Contains(tx.voids, t.Lease) })
		if d.require(open && (j.State == Running || j.State == Waiting || j.callback.outlives), ErrNotFound) && d.require(!voiding, ErrWouldWait) {
			j.callback.answer = a
			d.put(j, j.State)
		}
	})
}

// Void voids a token that has outlived its attempt, as the report of a failure does that finds its lease lost.
func (s State) Void(t Token) (State, error) {
	return s.step(Env{}, func(d *draft) {
		if j := d.jobs[t.Job]; d.require(j.callback.outlives && j.callback.token == t, ErrNotFound) {
			j.callback = callback{}
			d.put(j, j.State)
		}
	})
}

// Apply carries out the answer of a waiting job.
func (s State) Apply(env Env, id JobID) (State, error) {
	return s.step(env, func(d *draft) {
		if j, ok := d.job(id, Waiting); ok && d.require(j.Answered(), ErrWrongState) {
			d.apply(j)
		}
	})
}

// ApplyAll is Apply for every waiting job that has its answer.
func (s State) ApplyAll(env Env) (State, error) { return s.step(env, (*draft).applyAll) }

// Answered reports whether the callback of the job's latest attempt has its answer.
func (j Job) Answered() bool { return j.callback.answer.Verdict != "" }

func (d *draft) applyAll() {
	d.enterTogether(func() {
		for _, j := range d.Jobs() {
			if j.State == Waiting && j.Answered() {
				d.apply(j)
			}
		}
	})
	d.handOn()
}

func (d *draft) apply(j Job) {
	switch a := j.callback.answer; a.Verdict {
	case CompleteJob:
		d.end(j, Completed)
	case FailJob:
		d.retry(j, a.Delay)
	case ResumeJob:
		j.Attempt--
		j.Resumed = a.Payload
		d.enter(j, d.route(j))
	}
}
