package worker

import (
	"context"
	"testing"
	"time"
)

// BenchmarkDeadline shows what lazyDeadline saves an attempt whose handler never looks at its context.
func BenchmarkDeadline(b *testing.B) {
	for name, limit := range map[string]func(context.Context) (stop func()){
		"none": func(context.Context) func() { return func() {} },
		"lazy": func(ctx context.Context) func() {
			return (&lazyDeadline{parent: ctx, at: time.Now().Add(time.Minute)}).stop
		},
		"timer": func(ctx context.Context) func() {
			_, cancel := context.WithTimeout(ctx, time.Minute)
			return cancel
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ctx, cancel := context.WithCancelCause(context.Background())
				limit(ctx)()
				cancel(nil)
			}
		})
	}
}
