package main

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// A delivery is one request that the gateway got.
type delivery struct {
	Message
	key     string
	process int
	answer  chan struct{} // closed to let it end
}

// testGateway keeps each request open for as long as it is told to hold, and counts those that are.
type testGateway struct {
	mu                  sync.Mutex
	holding             bool
	all, open           []*delivery
	most, mostForTenant int
}

func (g *testGateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d := &delivery{key: r.Header.Get("Idempotency-Key"), answer: make(chan struct{})}
	d.process, _ = strconv.Atoi(r.URL.Query().Get("process"))
	body, err := io.ReadAll(r.Body) // to its end, or the server would not notice a client that dies
	if err != nil || json.Unmarshal(body, &d.Message) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	g.arrive(d)
	select {
	case <-d.answer:
	case <-r.Context().Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = slices.DeleteFunc(g.open, func(other *delivery) bool { return other == d })
}

func (g *testGateway) arrive(d *delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.all, g.open = append(g.all, d), append(g.open, d)
	g.most, g.mostForTenant = max(g.most, len(g.open)), max(g.mostForTenant, len(ofTenant(g.open, d.Tenant)))
	if !g.holding {
		close(d.answer)
	}
}

// hold(false) also answers the requests that it has been holding.
func (g *testGateway) hold(holding bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holding = holding; holding {
		return
	}
	for _, d := range g.open {
		select {
		case <-d.answer:
		default:
			close(d.answer)
		}
	}
}

func (g *testGateway) look() (all, open []*delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.all), slices.Clone(g.open)
}

func ofTenant(deliveries []*delivery, tenant string) []*delivery {
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *delivery) bool { return d.Tenant != tenant })
}
