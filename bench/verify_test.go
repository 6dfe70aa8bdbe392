package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

// ran is the last line of a worker that ran these jobs, of two keys, in this order.
func ran(t *testing.T, jobs ...int64) (line progress) {
	t.Helper()
	var output bytes.Buffer
	tally := newTally(workerSpec{OrderedKeys: 2}, &output)
	for _, n := range jobs {
		tally.add(n)
	}
	tally.report(true)
	if err := json.Unmarshal(output.Bytes(), &line); err != nil {
		t.Fatal(err)
	}
	return line
}

func TestCheckCatchesEachFault(t *testing.T) {
	for name, test := range map[string]struct {
		account
		want string
	}{
		"all ran":                {account{enqueued: 4, ran: ran(t, 1, 0, 2, 3)}, ""},
		"stopped early":          {account{enqueued: 4, ran: ran(t, 0), partial: true, unfinished: 3}, ""},
		"a stuck key":            {account{enqueued: 1, ran: ran(t, 0), stuck: 5, unfinished: 5}, ""},
		"one never ran":          {account{enqueued: 4, ran: ran(t, 0, 1, 2), unfinished: 1}, "but 3 ran"},
		"one vanished":           {account{enqueued: 4, ran: ran(t, 0), partial: true, unfinished: 2}, "2 unfinished"},
		"an outcome is missing":  {account{enqueued: 4, ran: ran(t, 0, 1, 2, 3), unfinished: 1}, "1 unfinished"},
		"a repeat hides a loss":  {account{enqueued: 4, ran: ran(t, 0, 1, 2, 2)}, "not each of them once"},
		"an update is missing":   {account{enqueued: 2, ran: ran(t, 0, 1), business: true, updates: 1}, "updated 1 times"},
		"a key ran out of order": {account{enqueued: 4, ran: ran(t, 2, 1, 0, 3)}, "earlier job of their key"},
	} {
		err := test.check()
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
