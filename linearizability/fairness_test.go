package linearizability_test

import (
	"strings"
	"testing"

	"github.com/braid/braid/linearizability"
)

func TestFairKeys(t *testing.T) {
	const starved = `in queue "q", key "a" had two turns while job 201 of key "b" waited`
	holdTo(t, linearizability.FairKeys, []struct{ name, script, says string }{
		{"a turn each", "fair enqueue:101-109,301,201 claim:101 claim:301 claim:201", ""},
		{"behind a backlog", "fair enqueue:101-109,201 claim:101 claim:102 claim:201", starved},
		{"behind one claim of it", "fair enqueue:101-109,201 claim:101,102 claim:201", starved},
		{"in one claim with it", "fair enqueue:101-109,201 claim:101,102,103,201", ""},
		{"in a queue that is not fair", "max:9 elsewhere enqueue:101-109,201 claim:101,102 claim:201", ""},
		{"both waiting before it is", "enqueue:101-109,201 claim:101,102 fair claim:103,104 claim:201", starved},
		{"between two of its turns", "fair enqueue:101-109,200,201 claim:200 claim:101,102 claim:201", starved},
		{"one on each side of its turn", "fair enqueue:101-109,200,201 claim:101 claim:200 claim:102 claim:201", ""},
		{"before it had committed", "fair enqueue:101-109 claim:101 enqueue:201 claim:102 | claim:103 claim:201", ""},
		{"a claim that overlaps its own", "fair enqueue:101-109,201 claim:101 claim:102 claim:201 |", ""},
		{"a claim that overlaps the setting", "enqueue:101-109,201 fair claim:101 | claim:102 claim:201", ""},
		{"after its rescue", "fair enqueue:101-109,201 claim:201 rescue:201 claim:101,102 claim:201", starved},
		{"before its rescue", "fair enqueue:101-109,201 claim:201 claim:101,102 rescue:201 claim:201", ""},
		{"the jobs with no key are one key", "fair enqueue:1-9,201 claim:1,2 claim:201", `key "" had two turns`},
		{"and have no limit", "fair:2 enqueue:1-3 claim:1,2 enqueue:101,102 claim:101,102 claim:3", `job 3 of key ""`},
		{"more urgent jobs", "fair enqueue:201 urgent:101-109 claim:101,102 claim:201", ""},

		{"while it is full", "fair:1 enqueue:1-9,200,201 claim:200 claim:1,2 complete:200 claim:201", ""},
		{"while it may be", "fair:1 enqueue:1-9,200,201 claim:200 complete:200 claim:1,2 | claim:201", ""},
		{"once it has room", "fair:1 enqueue:1-9,200,201 claim:200 complete:200 claim:1,2 claim:201", "job 201"},
		{"while it may have no token", "rate enqueue:101-109,201 claim:101,102 claim:201", ""},
		{"when a unique job may have had its turn", "fair unique:200 enqueue:101-109,201 claim:101,102 claim:201", ""},
		{"when its turn may have gone unrecorded", "partial fair enqueue:101-109,201 claim:101,102 claim:201", ""},
		{"behind a line that was let go", "strict enqueue:101-109,201 plain fair claim:101,102 claim:201", ""},
		{"in a queue that once was strict", "strict plain fair enqueue:101-109,201 claim:101,102 claim:201", starved},

		{"while it may have no place", "fair enqueue:300-2298,201 claim:300,301 claim:302 claim:201", ""},
		{"once it must have one", "fair enqueue:300-2298,201 claim:300,301 claim:302,303 claim:201", "two turns"},
		{"behind fewer than a claim places", "fair enqueue:300-2297,201 claim:300,301 claim:201", "two turns"},
		{"among few keys", "fair enqueue:101-103,201,10000-10252 claim:101 claim:102,103 claim:201", starved},
		{"among many", "fair enqueue:101-103,201,10000-10253 claim:101 claim:102,103 claim:201", ""},
	})
}

func TestAmongManyKeysAWaitIsStillBounded(t *testing.T) {
	after := func(last string) string {
		return "fair enqueue:101-116,201,10000-10253 " + strings.Repeat("claim:101-116 rescue:101-116 ", 174) + last + " claim:201"
	}
	holdTo(t, linearizability.FairKeys, []struct{ name, script, says string }{
		{"10*256 + 200 + 2*16 starts", after("claim:101-108"), ""},
		{"one more", after("claim:101-109"), "2793 jobs of 256 keys started"},
	})
}
