package enginetest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/jackc/pgx/v5"

	"github.com/braid/braid/impl"
)

// inspectMetrics collects every series as "name value value…", with its attributes' values in the
// order of their keys. A histogram reads as its count.
func (f *fixture) inspectMetrics(reader sdkmetric.Reader) map[string]float64 {
	f.t.Helper()
	var collected metricdata.ResourceMetrics
	f.must(reader.Collect(f.ctx, &collected))
	series := map[string]float64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		add := func(attributes attribute.Set, value float64) {
			name := m.Name
			for _, a := range attributes.ToSlice() {
				if a.Key != "messaging.system" {
					name += " " + a.Value.String()
				}
			}
			series[name] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			inspectPoints(data.DataPoints, add)
		case metricdata.Sum[float64]:
			inspectPoints(data.DataPoints, add)
		case metricdata.Gauge[int64]:
			inspectPoints(data.DataPoints, add)
		case metricdata.Gauge[float64]:
			inspectPoints(data.DataPoints, add)
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Count))
			}
		}
	}
	return series
}

func inspectPoints[N int64 | float64](points []metricdata.DataPoint[N], add func(attribute.Set, float64)) {
	for _, p := range points {
		add(p.Attributes, float64(p.Value))
	}
}

func (f *fixture) inspectMetered() (*fixture, sdkmetric.Reader) {
	reader := sdkmetric.NewManualReader()
	return f.another(impl.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))), reader
}

func TestMetricsCountAJobsLife(t *testing.T) {
	f, reader := stillFixture(t).inspectMetered()
	f.setWidth(4)
	f.enqueue(append(numberedRange(1, 3, keyOn(1, 4)), numbered(4, keyOn(3, 4)))...)
	f.claim(1)
	wantEqual(f, "rescued", len(f.expireLeases()), 1)
	f.drain(eager, numberKind.Handle(func(_ context.Context, job *numberJob) error {
		if job.Args == 4 {
			return impl.Permanent(errors.New("no"))
		}
		return nil
	}))
	f.passThrough()
	f.execIn(f.begin(pgx.ReadCommitted), `SELECT count(*) FROM braid.jobs`)
	f.passTime(time.Minute)
	f.maintain()

	got := f.inspectMetrics(reader)
	if got["braid.prune.blocked"] < 1 {
		t.Errorf("no prune was counted as blocked: %v", got)
	}
	for name := range got {
		if name == "braid.prune.blocked" || strings.Contains(name, " other") {
			delete(got, name)
		}
	}
	// Being exact, this also shows that no key or id is an attribute.
	wantEqual(f, "series", got, map[string]float64{
		"braid.job.enqueued q":                            4,
		"braid.job.claimed 1 q":                           4,
		"braid.job.claimed 3 q":                           1,
		"braid.job.finished completed q":                  3,
		"braid.job.finished dead q":                       1,
		"braid.job.rescued":                               1,
		"braid.job.wait.duration q":                       5,
		"messaging.process.duration q process":            3,
		"messaging.process.duration _OTHER q process":     1,
		"messaging.client.operation.duration q send send": 1,
	})
}

func TestGaugesReportEachShard(t *testing.T) {
	f, reader := stillFixture(t).inspectMetered()
	stop, err := f.ObserveQueues()
	f.must(err)
	f.setWidth(2)
	f.enqueue(append(numberedRange(1, 5, keyOn(1, 2)), atPriority(4, numbered(6, keyOn(1, 2))), atPriority(1, numbered(7, keyOn(0, 2))))...)
	f.passTime(7 * time.Second)
	f.claim(2)

	holder := f.begin(pgx.ReadCommitted)
	f.enqueueTx(holder, numbered(8, keyOn(1, 2)))
	f.beginCommit(holder)
	f.enqueue(numbered(9, keyOn(1, 2)))
	f.must(holder.Commit(f.ctx))

	got := f.inspectMetrics(reader)
	for name, want := range map[string]float64{
		"braid.shard.lag 0 q": 0, "braid.shard.lag 1 q": 7, "braid.shard.oldest_age 0 q": 0, "braid.shard.oldest_age 1 q": 7,
		"braid.shard.passed 1 q": 1, "braid.shard.starved 1 q": 0, "braid.queue.jobs running q": 2, "braid.queue.width q": 2,
		"braid.queue.workers q": 0, "braid.queue.paused q": 0,
	} {
		if value, ok := got[name]; !ok || value != want {
			t.Errorf("%s is %v (reported: %t), want %v", name, value, ok, want)
		}
	}
	for _, name := range []string{"braid.storage.size 0", "braid.storage.size dlq_entries"} {
		if got[name] <= 0 {
			t.Errorf("%s is %v", name, got[name])
		}
	}
	f.must(stop())
	if _, ok := f.inspectMetrics(reader)["braid.shard.lag 1 q"]; ok {
		t.Error("the lag is still reported after stop")
	}
}

func TestTraceTravelsFromEnqueueToEveryAttempt(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	f := newFixture(t, impl.WithTracerProvider(tracers))
	ctx, request := tracers.Tracer("test").Start(f.ctx, "request")
	enqueued, err := f.Enqueue(ctx, numbered(1, ""))
	f.must(err)

	var seen journal[trace.SpanContext]
	stop := f.work(eager, numberKind.Handle(func(ctx context.Context, job *numberJob) error {
		seen.add(trace.SpanContextFromContext(ctx))
		if job.Attempt == 1 {
			return impl.RetryAfter(errors.New("once"), 0)
		}
		return nil
	}))
	f.awaitState(enqueued[0].ID, impl.StateCompleted)
	f.must(stop())

	ended := spans.Ended()
	wantEqual(f, "spans", len(ended), 3)
	send := ended[0]
	wantEqual(f, "the enqueue's span", []any{send.Name(), send.SpanKind(), send.Parent().SpanID()},
		[]any{"send q", trace.SpanKindProducer, request.SpanContext().SpanID()})
	for i, status := range []codes.Code{codes.Error, codes.Unset} {
		run := ended[1+i]
		wantEqual(f, "an attempt's span",
			[]any{run.Name(), run.SpanKind(), run.Status().Code, run.SpanContext().TraceID(), run.Parent().SpanID(), run.SpanContext().SpanID()},
			[]any{"process q", trace.SpanKindConsumer, status, request.SpanContext().TraceID(), send.SpanContext().SpanID(), seen.all()[i].SpanID()})
	}
}
