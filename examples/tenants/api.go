package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/braid/braid/impl"
)

const maxRequestBytes = 64 << 20

// request has the fields of every call. Each reads those that it needs.
type request struct {
	tenant                  string
	Cron, Zone, Topic, Text string
	Texts                   []string
	Muted                   bool
	Reminder                int64
	At                      time.Time
}

// API serves POST /TENANT/CALL, with a JSON body. It takes the tenant's word for who it is.
func (s *Service) API() http.Handler {
	mux := http.NewServeMux()
	for name, call := range map[string]func(context.Context, *request) error{
		"post":        func(ctx context.Context, r *request) error { return s.Post(ctx, r.tenant, r.Texts...) },
		"announce":    func(ctx context.Context, r *request) error { return s.Announce(ctx, r.tenant, r.Topic, r.Text) },
		"subscribe":   func(ctx context.Context, r *request) error { return s.Subscribe(ctx, r.tenant, r.Cron, r.Zone) },
		"mute":        func(ctx context.Context, r *request) error { return s.Mute(ctx, r.tenant, r.Muted) },
		"unsubscribe": func(ctx context.Context, r *request) error { return s.Unsubscribe(ctx, r.tenant) },
		"export":      func(ctx context.Context, r *request) error { return s.RequestExport(ctx, r.tenant) },
		"settle":      func(ctx context.Context, r *request) error { return s.Settle(ctx, r.tenant, r.Reminder, r.Text) },
		"postpone": func(ctx context.Context, r *request) error {
			return s.Postpone(ctx, r.tenant, r.Reminder, r.At, r.Text)
		},
		"hurry": func(ctx context.Context, r *request) error { return s.Hurry(ctx, r.tenant, r.Reminder) },
		"remind": func(ctx context.Context, r *request) (err error) {
			r.Reminder, err = s.Remind(ctx, r.tenant, r.Text, r.At)
			return err
		},
	} {
		mux.HandleFunc("POST /{tenant}/"+name, func(w http.ResponseWriter, r *http.Request) { serve(w, r, call) })
	}
	return mux
}

func serve(w http.ResponseWriter, r *http.Request, call func(context.Context, *request) error) {
	body := request{tenant: r.PathValue("tenant")}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch err := call(r.Context(), &body); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct { // the client may have gone
			Reminder int64 `json:"reminder,omitempty"`
		}{body.Reminder})
	case errors.Is(err, impl.ErrInvalid), errors.Is(err, errEmpty):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, impl.ErrNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, impl.ErrWrongState):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		slog.ErrorContext(r.Context(), "a call failed", "path", r.URL.Path, "error", err)
		http.Error(w, "the call failed", http.StatusInternalServerError)
	}
}
