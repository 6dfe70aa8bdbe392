package dashboardtest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/braid/braid/dashboard"
	"github.com/braid/braid/impl"
)

const patience = 90 * time.Second

type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser starts a headless Chromium that can resolve no name.
func newBrowser(t *testing.T) browser {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.WSURLReadTimeout(patience), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("this test needs Chromium (on Debian: apt-get install chromium): %v", err)
	}
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// await waits until a JavaScript expression has a value, through any navigation.
func (b browser) await(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState === "complete" ? String(`+expression+`) : "loading"`))
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is %q (%v), want %q", expression, got, err, want)
		}
	}
}

func (b browser) awaitText(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.querySelector(%q)?.textContent.trim()`, selector), want)
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func TestInABrowser(t *testing.T) {
	t.Parallel()
	client, pool := newClient(t)
	mux := http.NewServeMux()
	mux.Handle("/ops/braid/", http.StripPrefix("/ops/braid", dashboard.New(client, dashboard.Options{AllowChanges: true})))
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a link left the mount point: %s", r.URL) })
	server := httptest.NewServer(mux)
	defer server.Close()
	home, b := server.URL+"/ops/braid/", newBrowser(t)
	console := chromedp.Console(b.ctx)
	exec := func(sql string) {
		_, err := pool.Exec(t.Context(), sql)
		must(t, err)
	}

	t.Log("the empty page fills by itself")
	b.do(chromedp.Navigate(home))
	b.awaitText("h1", "No queues yet")
	must(t, client.SetShards(t.Context(), "wide", 4))
	exec(`SELECT braid.enqueue('wide', 'k', '{}', ordering_key => n::text) FROM generate_series(1, 120) n`)
	b.awaitText(".tiles b", "120")
	b.awaitText("#queues .badge", "no worker")

	t.Log("a starved shard and a draining one stand out")
	_, err := client.Maintain(t.Context()) // gives the jobs their places
	must(t, err)
	exec(`UPDATE braid.ranges SET published_at = published_at - interval '1 minute' WHERE braid.lane_shard(lane) = 1`)
	holder, err := pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = holder.Rollback(context.Background()) }()
	_, err = holder.Exec(t.Context(), `SELECT pg_advisory_xact_lock(braid.claim_lock_key(braid.lane_id('wide', 2, 1)))`)
	must(t, err)
	_, err = client.Claim(t.Context(), "wide", impl.ClaimOptions{Max: 1, Lease: time.Hour})
	must(t, err)
	must(t, client.SetShards(t.Context(), "wide", 3))
	b.awaitText("#queues .badge", "shard 1 starved")
	b.click("#queues a")
	b.await(`[...document.querySelectorAll("#shards td:first-child")].map(td => td.textContent.trim())`, "0,1 starved,2,3 draining")
	b.await(`[...document.querySelectorAll("#lag g")].map(g => g.classList.value)`, "shard,bad,shard,warn")
	b.await(`new Set([...document.querySelectorAll("#lag polyline")].map(l => getComputedStyle(l).stroke)).size`, "3")
	b.await(`document.querySelectorAll("#throughput polyline").length`, "2")
	b.click(`nav a[href=doctor]`)
	b.await(`[...document.querySelectorAll("h3")].map(h => h.textContent).includes("starved shard")`, "true")

	t.Log("jobs come in pages")
	b.do(chromedp.Navigate(home + "jobs?state=ready"))
	for _, rows := range []string{"50", "50"} {
		b.await(`document.querySelectorAll("#jobs .badge").length`, rows)
		_, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS("[rel=next]")))
		must(t, err)
	}
	b.await(`document.querySelectorAll("#jobs .badge").length`, "19")

	t.Log("job text stays text, and large numbers exact")
	const (
		markup = `"><img src=x onerror=alert(1)></pre><script>alert(2)</script>&amp;`
		args   = `{"n": 9007199254740993, "html": "</pre><b>\u0000"}`
	)
	exec(`SELECT setval('braid.pack_ids', 9007199254741000)`)
	_, err = client.Enqueue(t.Context(), impl.NewJob{Queue: markup, Kind: "k", Delay: time.Hour})
	must(t, err)
	job := impl.NewJob{Queue: markup, Kind: markup, Key: markup + "\u202e\xff", Args: []byte(args), Metadata: map[string]string{markup: markup}}
	// Only a pack's second job has an odd id, which a float cannot hold.
	_, err = client.Enqueue(t.Context(), job, job)
	must(t, err)
	first, id := deadJob(t, client, job, "another"), deadJob(t, client, job, markup+"\x1b")
	if id%2 == 0 || id < 1<<53 {
		t.Fatalf("id %d would survive a float", id)
	}
	idText := strconv.FormatInt(id, 10)
	b.click(`nav a[href=dead]`)
	b.awaitText("#dead td.cut", markup+`\x1b`)
	b.click("#dead td a")
	b.awaitText("h1", "Job "+idText)
	b.awaitText("#kind", markup)
	b.awaitText("#key", markup+`\u202e\xff`)
	b.awaitText("#args", args)
	b.awaitText("#attempts pre", markup+`\x1b`)
	b.awaitText("#why code", "braid dead redrive "+idText)
	b.click("#key")
	b.await(`document.querySelectorAll("#jobs .badge").length`, "4")
	// By keyboard: a click aims at the link's middle, which its cell cuts off.
	b.do(chromedp.SendKeys(chromedp.CSS("#jobs td.name a"), "\r"))
	b.awaitText("h1", markup)

	t.Log("no page holds an injected element, or is wider than a phone")
	b.do(chromedp.EmulateViewport(360, 700))
	for _, page := range []string{"", "queue?name=wide", "jobs?state=dead", "job?id=" + idText, "dead"} {
		b.do(chromedp.Navigate(home + page))
		b.await(`document.querySelectorAll("main img, main script, main pre *").length`, "0")
		b.await(`document.documentElement.scrollWidth <= innerWidth`, "true")
	}

	t.Log("dead letters are redriven, one and then all")
	b.click("#dead td button")
	b.awaitText(".done", "Redriven: 1.")
	wantState(t, client, id, impl.StateReady)
	wantState(t, client, first, impl.StateDead)
	b.click("#redrive-all")
	b.awaitText(".none", "No dead letters.")
	wantState(t, client, first, impl.StateReady)

	t.Log("the console has no complaint, and a page says when it is stale")
	b.do(chromedp.SendKeys(chromedp.CSS("header input"), idText+"\r"))
	b.awaitText(".title .badge", "ready")
	b.await(`console.log("end")`, "undefined")
	for message, err := range console {
		must(t, err)
		if message.Text == "end" {
			break
		}
		t.Errorf("the console says %s", message)
	}
	server.Close()
	b.await(`document.getElementById("stale").hidden`, "false")
}
