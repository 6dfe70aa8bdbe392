package producer

import (
	"fmt"
	"math"

	"github.com/braid/braid/impl/internal/job"
	"github.com/braid/braid/impl/internal/pack"
)

// prepare validates a call's jobs and turns the rotor once for each queue and priority among them.
func (p *Producer) prepare(jobs Batch, traceContext map[string]string) ([]pack.Job, error) {
	if jobs.Len > job.MaxJobsPerCall {
		return nil, job.Errorf(job.ErrInvalid, "%d jobs is over the limit of %d for one call", jobs.Len, job.MaxJobsPerCall)
	}
	prepared := make([]pack.Job, jobs.Len)
	picks := map[pack.Lane]int32{}
	var (
		previous pack.Job
		before   Job
	)
	for i := range jobs.Len {
		j, header := jobs.At(i), previous.Header
		err := j.checkBytes()
		if err == nil && (i == 0 || !j.isLike(&before)) {
			header, err = j.header(traceContext)
			before = j
		}
		if err != nil && jobs.Len > 1 {
			return nil, fmt.Errorf("job %d of %d: %w", i+1, jobs.Len, err)
		} else if err != nil {
			return nil, err
		}
		next := pack.Job{Header: header, Args: j.args(), Key: j.Key, Pick: previous.Pick}
		if j.Key != "" {
			next.Pick = pack.ReducedHash(j.Key)
		} else if header != previous.Header || previous.Key != "" {
			group := next.Lane(1)
			if _, turned := picks[group]; !turned {
				picks[group] = int32(p.routes.of(next.Queue).rotors[next.Priority-1].Add(1) & math.MaxInt32)
			}
			next.Pick = picks[group]
		}
		prepared[i], previous = next, next
	}
	return prepared, nil
}
