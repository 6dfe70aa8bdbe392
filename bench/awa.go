package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

const (
	awaWorkers = 2048
	// awaWorkWidth is the width at which Awa drained fastest.
	awaWorkWidth = 4
)

// awaQueue runs Awa through the driver in awa/.
type awaQueue struct{ driver string }

// buildAwa keeps cargo's output in the user's cache, since a first build takes minutes.
func buildAwa(ctx context.Context) (awaQueue, error) {
	if _, err := exec.LookPath("cargo"); err != nil {
		return awaQueue{}, fmt.Errorf("%w: Awa's driver needs cargo", errUnavailable)
	}
	target, err := cacheFolder("awa")
	if err != nil {
		return awaQueue{}, err
	}
	log.Printf("building Awa's driver in %s (minutes, the first time)", target)
	build := exec.CommandContext(ctx, "cargo", "build", "--quiet", "--release", "--locked",
		"--manifest-path", filepath.Join("awa", "Cargo.toml"), "--target-dir", target)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return awaQueue{}, fmt.Errorf("build Awa's driver (run from bench/): %w", err)
	}
	return awaQueue{filepath.Join(target, "release", "awa-driver")}, nil
}

func (a awaQueue) command(ctx context.Context, url, name string) *exec.Cmd {
	return child(ctx, url, a.driver, fmt.Sprintf(`{"Command": %q, "Concurrency": %d}`, name, awaWorkers))
}

func (a awaQueue) install(ctx context.Context, url string) error {
	return a.command(ctx, url, "Install").Run()
}

// unfinished reads Awa's tables, as its exact counts take as long as a run. A job's entry and
// its completion are pruned together.
func (awaQueue) unfinished(ctx context.Context, url string) (int64, error) {
	return queryCount(ctx, url, `SELECT (SELECT count(*) FROM awa.ready_entries)
		- (SELECT coalesce(sum(completed_count), 0)::bigint FROM awa.receipt_completion_batches)
		- (SELECT count(*) FROM awa.done_entries WHERE state = 'completed')`)
}

func (a awaQueue) worker(ctx context.Context, url string, _ workerSpec) (*exec.Cmd, error) {
	return a.command(ctx, url, "Work"), nil
}

func (a awaQueue) producer(ctx context.Context, url string, s shape) (producer, error) {
	err := execute(ctx, url, `INSERT INTO awa.queue_meta (queue, enqueue_shards) VALUES ($1, $2)
		ON CONFLICT (queue) DO UPDATE SET enqueue_shards = EXCLUDED.enqueue_shards`, queue, s.width)
	if err != nil {
		return nil, err
	}
	p := &awaProducer{cmd: a.command(ctx, url, "Produce"), shape: s, exited: make(chan struct{})}
	var answers io.Reader
	if p.requests, answers, err = startPiped(p.cmd); err != nil {
		return nil, err
	}
	go p.readAnswers(json.NewDecoder(answers))
	return p, nil
}

// awaProducer asks the driver for each call. The driver makes the jobs, so a call of any
// size costs one short line each way.
type awaProducer struct {
	cmd      *exec.Cmd
	shape    shape
	requests io.WriteCloser
	waiting  sync.Map // a call's first job → chan error
	exited   chan struct{}
}

func (p *awaProducer) enqueue(_ context.Context, how via, first, count int64) error {
	answer := make(chan error, 1)
	p.waiting.Store(first, answer)
	_, err := fmt.Fprintf(p.requests, `{"First": %d, "Count": %d, "PadBytes": %d, "InTx": %t}`+"\n",
		first, count, p.shape.pad(), how != viaPool)
	if err != nil {
		return err
	}
	select {
	case err := <-answer:
		return err
	case <-p.exited:
		return errors.New("the driver of Awa exited during an enqueue")
	}
}

func (p *awaProducer) readAnswers(answers *json.Decoder) {
	defer close(p.exited)
	for {
		var answer struct {
			First int64
			Error string
		}
		if answers.Decode(&answer) != nil {
			return
		}
		var err error
		if answer.Error != "" {
			err = errors.New(answer.Error)
		}
		if caller, ok := p.waiting.LoadAndDelete(answer.First); ok {
			caller.(chan error) <- err
		}
	}
}

func (p *awaProducer) close() {
	_ = p.requests.Close()
	<-p.exited
	_ = p.cmd.Wait() // every call has had its answer
}
