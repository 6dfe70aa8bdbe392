// Package dashboard is a web page over a Braid client: the queues with live charts, the storage
// ring, each job with why it is not running, and the dead letters. It is embedded in the binary
// and loads nothing from elsewhere. All its links are relative, so it mounts under any path:
//
//	mux.Handle("/braid/", http.StripPrefix("/braid", dashboard.New(client, dashboard.Options{})))
package dashboard

import (
	"embed"
	"net/http"

	"github.com/braid/braid/impl"
)

//go:embed pages static
var files embed.FS

// Options say who may use a dashboard. With the zero value it is read-only, and answers only
// requests from this machine.
type Options struct {
	// AllowChanges lets visitors redrive dead jobs.
	AllowChanges bool
	// Token, if set, is required of every request, from any address: as a bearer token, or as the
	// password at the browser's prompt.
	Token string
	// Hosts are the names, without a port, by which the dashboard is reached. Any other but localhost
	// and IP addresses is refused. Hosts with no Token says that your server or proxy does the
	// authentication, and admits requests from any address.
	Hosts []string
	// Metrics, if set, is served at /metrics under the same rules.
	Metrics http.Handler
}

// Dashboard is the [http.Handler] of the pages. It keeps the charts' history in memory, so make one and share it.
type Dashboard struct {
	client  *impl.Client
	options Options
	history history
	handler http.Handler
}

// New makes a dashboard. It does not touch the database.
func New(client *impl.Client, options Options) *Dashboard {
	d := &Dashboard{client: client, options: options, history: history{reading: make(chan struct{}, 1)}}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.page("overview", d.overview))
	mux.Handle("GET /queue", d.page("queue", d.queue))
	mux.Handle("GET /jobs", d.page("jobs", d.jobs))
	mux.Handle("GET /dead", d.page("dead", d.dead))
	mux.Handle("GET /job", d.page("job", d.job))
	mux.Handle("GET /doctor", d.page("doctor", d.doctor))
	mux.HandleFunc("POST /redrive", d.redrive)
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	if options.Metrics != nil {
		mux.Handle("GET /metrics", options.Metrics)
	}
	d.handler = options.guard(mux)
	return d
}

// ServeHTTP answers a request that the [Options] admit, and refuses any other with 401 or 403.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) { d.handler.ServeHTTP(w, r) }
