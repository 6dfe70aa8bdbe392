package main

import (
	"encoding/json"
	"strconv"
	"sync"
	"time"
)

const (
	queue    = "bench"
	stuckKey = "stuck"

	// usualPadBytes makes a job's arguments about 100 bytes of JSON.
	usualPadBytes = 80
	noiseBytes    = 1 << 22
)

// task is a job's arguments in every system. A run numbers its jobs from 0.
type task struct {
	N   int64  `json:"n"`
	Pad string `json:"pad"`

	kind int // an index into kinds
}

var kinds = [...]string{"task", "mail", "invoice", "report"}

// Kind makes task a River job.
func (t task) Kind() string { return kinds[t.kind] }

// shape describes a queue and its jobs. Keys, priorities and time limits are for Braid alone.
type shape struct {
	width      int // 0 leaves the queue's settings alone
	padBytes   int
	priorities int
	keys       int64
	dealing    dealing
	onlyKey    string // of every job
	settings   string // more of the queue's, as JSON
	allKinds   bool   // jobs take the kinds in turn
	traced     bool   // each job has its own request id in its metadata
	unique     bool   // by its arguments, until it has ended
	strict     bool
	stuck      bool // every job has the key that never finishes
	delayed    bool // its database has a commit_delay
	urgent     bool // the run measures latency
	timeout    time.Duration
}

// task pads each job differently, so that no system gains by compressing a batch.
func (s shape) task(n int64) task {
	size := uint64(s.pad())
	from := mix(n) % (noiseBytes - size)
	t := task{N: n, Pad: noise()[from : from+size]}
	if s.allKinds {
		t.kind = int(n) % len(kinds)
	}
	return t
}

func (s shape) metadata(n int64) map[string]string {
	if !s.traced {
		return nil
	}
	return map[string]string{"request_id": strconv.FormatUint(mix(n), 16)}
}

func (s shape) metadataJSON(n int64) []byte {
	if !s.traced {
		return nil
	}
	text, _ := json.Marshal(s.metadata(n)) // strings always encode
	return text
}

func (s shape) pad() int {
	if s.padBytes == 0 {
		return usualPadBytes
	}
	return s.padBytes
}

func (s shape) key(n int64) string {
	switch {
	case s.stuck:
		return stuckKey
	case s.onlyKey != "":
		return s.onlyKey
	case s.keys > 0:
		return "account-" + strconv.FormatInt(s.dealing.keyNumber(n, s.keys), 10)
	}
	return ""
}

var noise = sync.OnceValue(func() string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	text := make([]byte, noiseBytes)
	for i := range text {
		text[i] = alphabet[mix(int64(i))%64]
	}
	return string(text)
})

// mix is the finalizer of SplitMix64. Workers add it up over the jobs they run, which
// tells a lost or repeated job from a full set with no memory per job.
func mix(n int64) uint64 {
	z := uint64(n) + 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// checksum is what workers report after running jobs 0 to jobs-1 once each.
func checksum(jobs int64) (sum uint64) {
	for n := range jobs {
		sum += mix(n)
	}
	return sum
}
