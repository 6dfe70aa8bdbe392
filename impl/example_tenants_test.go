package impl_test

import (
	"context"
	"fmt"

	"github.com/braid/braid/impl"
)

func ExampleQueueSettings_tenants() {
	ctx := context.Background()
	client, _, done := exampleClient()
	defer done()

	check(client.UpdateQueue(ctx, "reports", func(s *impl.QueueSettings) {
		s.Fair, s.MaxRunning, s.MaxRunningPerKey = true, 3, 2
	}))
	report := impl.Kind[string]{Name: "report", Queue: "reports", Key: func(tenant string) string { return tenant }}
	big := report.New("big")
	_, err := client.Enqueue(ctx, big, big, big, big, report.New("small"))
	check(err)

	for range 4 {
		jobs, err := client.Claim(ctx, "reports", impl.ClaimOptions{Max: 1})
		check(err)
		for _, job := range jobs {
			fmt.Println(job.Key)
		}
	}
	// Output:
	// big
	// small
	// big
}
