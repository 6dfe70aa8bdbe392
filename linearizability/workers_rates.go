package linearizability

import (
	"cmp"
	"slices"
)

// checkKeyRates runs each key's claims through a token bucket, for each change of limits that they were certainly under.
func (w *workJudge) checkKeyRates() {
	type name struct {
		setting int
		key     string
	}
	type bucket struct {
		tokens float64 // in thousandths of a job
		claims []int   // since it was full
	}
	buckets, byClock := map[name]*bucket{}, slices.Clone(w.attempts)
	slices.SortStableFunc(byClock, func(a, b *attempt) int { return cmp.Compare(w.ops[a.claim].At, w.ops[b.claim].At) })
	for _, a := range byClock {
		op := &w.ops[a.claim]
		under := w.limitsDuring(op.Queue, spanOf(op))
		if len(under) != 1 || w.limitsOf(under[0]).KeyRate == 0 || a.Key == "" {
			continue
		}
		id, limits := name{under[0], a.Key}, w.limitsOf(under[0])
		b, full := buckets[id], limits.Burst()*1000
		if b != nil {
			b.tokens += float64(op.At-w.ops[b.claims[len(b.claims)-1]].At) * limits.KeyRate
		}
		if b == nil || b.tokens >= full {
			b = &bucket{tokens: full}
			buckets[id] = b
		}
		if b.tokens, b.claims = b.tokens-1000, append(b.claims, a.claim); b.tokens < 0 {
			w.broken(RateLimit, append(under, b.claims...), "key %q of queue %q started more jobs in %d ms than its rate allows", a.Key, op.Queue, op.At-w.ops[b.claims[0]].At)
			return
		}
	}
}
