package pack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func drawJobs(t *rapid.T) []Job {
	plain := []byte(`{"kind":"k"}`)
	headers := []*Header{
		{Queue: "a", Options: plain, Priority: 2},
		{Queue: "a", Options: plain, Priority: 2}, // equal to the first, at another address
		{Queue: "a", Options: []byte(`{"kind":"other","metadata":{"m":"1"}}`), Priority: 2},
		{Queue: "a", Options: plain, Priority: 1},
		{Queue: "a", Options: plain, Priority: 2, Schedule: Schedule{Delay: "1 microseconds"}},
		{Queue: "a", Options: plain, Priority: 2, Unique: &Unique{Fingerprint: "ab"}},
		{Queue: "b", Options: plain, Priority: 2},
	}
	var jobs []Job
	for range rapid.IntRange(1, 12).Draw(t, "runs") {
		job := Job{
			Header: rapid.SampledFrom(headers).Draw(t, "header"),
			Key:    rapid.SampledFrom([]string{"", "", "x", "y", "\x00\xff"}).Draw(t, "key"),
			Pick:   7,
		}
		if job.Key != "" {
			job.Pick = ReducedHash(job.Key)
		}
		padding := bytes.Repeat([]byte{' '}, rapid.SampledFrom([]int{0, 0, 100, 3000, maxBytes}).Draw(t, "padding"))
		for range rapid.SampledFrom([]int{1, 2, 7, MaxJobs, MaxJobs + 1}).Draw(t, "length") {
			job.Args = append([]byte(strconv.Itoa(len(jobs))), padding...)
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// The packs are read back as the database reads them: from the headers and the body alone.
func TestLaneFIFOAndNoLossThroughPlanAndEncode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		jobs := drawJobs(t)
		widths := map[string]int{"a": rapid.IntRange(1, 64).Draw(t, "width"), "b": 2}
		describe := func(options []byte, schedule Schedule, unique *Unique, width int, key, args []byte) string {
			return fmt.Sprint(string(options), schedule, unique, min(len(key), 1)*width, string(key), len(args), string(bytes.TrimSpace(args)))
		}
		want, got := map[Lane][]string{}, map[Lane][]string{}
		for _, j := range jobs {
			lane := j.Lane(widths[j.Queue])
			want[lane] = append(want[lane], describe(j.Options, j.Schedule, j.Unique, widths[j.Queue], []byte(j.Key), j.Args))
		}

		headers, body, err := Encode(Plan(jobs, widths), jobs)
		var packs []Pack
		if err == nil {
			err = json.Unmarshal([]byte(headers), &packs)
		}
		if err != nil {
			t.Fatal(err)
		}
		take := func(ends []int32) (values []byte) {
			if len(ends) > 0 {
				values, body = body[:ends[len(ends)-1]], body[ends[len(ends)-1]:]
			}
			return values
		}
		for _, p := range packs {
			var options []json.RawMessage
			if err := json.Unmarshal(take([]int32{int32(p.OptionsSize)}), &options); err != nil {
				t.Fatal(err)
			}
			args, keys := take(p.ArgEnds), take(p.KeyEnds)
			stored := len(args) + len(keys) + p.OptionsSize
			if size := len(p.ArgEnds); size > MaxJobs || size > 1 && stored > maxBytes ||
				len(options) != 1 && len(options) != size {
				t.Fatalf("a pack has %d jobs, %d options, %d bytes and the conditions %v", size, len(options), stored, p.Conditions)
			}
			lane := Lane{p.Queue, p.Priority, p.Shard}
			for i := range p.ArgEnds {
				key := Item(keys, p.KeyEnds, i)
				if len(key) > 0 && p.KeyHashes[i] != ReducedHash(string(key)) {
					t.Fatalf("key %q has the hash %d", key, p.KeyHashes[i])
				}
				var unique *Unique
				if p.Conditions.Unique != nil {
					unique = p.Conditions.Unique[i]
				}
				got[lane] = append(got[lane], describe(options[i%len(options)], p.Conditions.Schedule, unique, p.Width, key, Item(args, p.ArgEnds, i)))
			}
		}
		if len(body) > 0 || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v and %d bytes more, want %v", got, len(body), want)
		}
	})
}

func TestJobsThatAlternateBetweenLanesStillFillTheirPacks(t *testing.T) {
	header := &Header{Queue: "q"}
	jobs := make([]Job, 4*MaxJobs)
	for i := range jobs {
		jobs[i] = Job{Header: header, Args: []byte("0"), Key: "k", Pick: int32(i)}
	}
	if packs := Plan(jobs, map[string]int{"q": 4}); len(packs) != 4 {
		t.Fatalf("got %d packs, want 4", len(packs))
	}
}

func TestUnlikeJobsShareAPack(t *testing.T) {
	jobs := make([]Job, MaxJobs)
	for i := range jobs {
		jobs[i] = Job{Header: &Header{Queue: "q", Options: fmt.Appendf(nil, `{"kind":"k%d"}`, i)}, Args: []byte("0"), Key: "k"[:i%2]}
	}
	if packs := Plan(jobs, map[string]int{"q": 1}); len(packs) != 1 {
		t.Fatalf("got %d packs, want 1", len(packs))
	}
}

func TestRequestsAreBoundedAndKeepTheOrder(t *testing.T) {
	const large = 1 << 20
	jobs := slices.Repeat([]Job{{Header: &Header{Queue: "q", Options: []byte("{}")}, Args: make([]byte, large)}}, 11)
	packs := Plan(jobs, map[string]int{"q": 1})
	requests := Requests(packs)
	if !slices.Equal(slices.Concat(requests...), packs) {
		t.Fatal("the requests do not add up to the packs")
	}
	for _, request := range requests {
		if _, body, err := Encode(request, jobs); err != nil || len(body) == 0 || len(body) > maxRequestBytes+large {
			t.Fatalf("a request has %d bytes: %v", len(body), err)
		}
	}
}

func TestItemStaysWithinItsBounds(t *testing.T) {
	values := []byte("abcdef")
	for _, ends := range [][]int32{nil, {2}, {2, 7}, {4, 2}, {-1, 2}} {
		if item := Item(values, ends, 1); item != nil {
			t.Errorf("the ends %v gave %q", ends, item)
		}
	}
	if grown := append(Item(values, []int32{2, 4, 6}, 1), '!'); string(grown) != "cd!" || string(values) != "abcdef" {
		t.Errorf("appending to an item gave %q, and left its neighbours as %q", grown, values)
	}
}

func TestKeysThatLookAlikeSpreadOverTheShards(t *testing.T) {
	const side = 80
	for _, format := range []string{"tenant-%d/user-%d", "%d:%d"} {
		for _, width := range []int{4, 8, 16, 32, 64} {
			load := make([]int, width)
			for n := range side * side {
				load[int(ReducedHash(fmt.Sprintf(format, n/side, n%side)))%width]++
			}
			if share := float64(slices.Max(load)*width) / (side * side); share > 1.3 {
				t.Errorf("keys like %q at width %d load one shard %.2f times its share", format, width, share)
			}
		}
	}
}
