package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braid/braid/impl"
)

// These are the library's limits, checked here so that reading stops as soon as one is passed.
const (
	maxLineBytes = 1 << 20
	maxFileJobs  = 1_000_000
)

// enqueueFile makes one call of the whole file. Several calls would spread unkeyed jobs over
// the shards, and lose the file's order.
func enqueueFile(ctx context.Context, a *app, template impl.NewJob, path, keyField string) error {
	name, input := "standard input", os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return usageError{err}
		}
		defer file.Close()
		name, input = path, file
	}
	reader := &jobReader{template: template, keyField: keyField}
	stop := func() {}
	if !isTerminal(input) {
		stop = a.stderr.progress(func() string { return fmt.Sprintf("read %d lines", reader.lines.Load()) })
	}
	jobs, err := reader.readUntil(ctx, input)
	stop()
	if ctx.Err() != nil {
		return fmt.Errorf("%w; nothing was enqueued", ctx.Err())
	}
	if err != nil {
		return usagef("%s: %w; nothing was enqueued", name, err)
	}

	client, err := a.client(ctx)
	if err != nil {
		return err
	}
	stop = a.stderr.progress(func() string { return "enqueuing " + count(len(jobs), "job") })
	results, err := client.Enqueue(ctx, jobs...)
	stop()
	if err != nil {
		return err
	}
	ids, duplicates := make([]int64, len(results)), 0
	for i, result := range results {
		if ids[i] = result.ID; result.Duplicate {
			duplicates++
		}
	}
	added := len(ids) - duplicates
	return a.print(map[string]any{"enqueued": added, "duplicates": duplicates, "ids": ids}, func(p *page) {
		p.linef("enqueued %s", count(added, "job"))
		if duplicates > 0 && template.Unique.Replace {
			p.linef("made %s", count(duplicates, "replacement"))
		} else if duplicates > 0 {
			p.linef("dropped %s", count(duplicates, "duplicate"))
		}
	})
}

// jobReader turns JSON Lines into copies of a template.
type jobReader struct {
	template impl.NewJob
	keyField string
	lines    atomic.Int64
}

// readUntil gives up when ctx ends, which a read of a silent pipe would not notice.
func (r *jobReader) readUntil(ctx context.Context, input io.Reader) ([]impl.NewJob, error) {
	var jobs []impl.NewJob
	done := make(chan error, 1)
	go func() {
		var err error
		jobs, err = r.read(input)
		done <- err
	}()
	select {
	case err := <-done:
		return jobs, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *jobReader) read(input io.Reader) ([]impl.NewJob, error) {
	var jobs []impl.NewJob
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes+len("\r\n"))
	for lines.Scan() {
		number := r.lines.Add(1)
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if len(jobs) == maxFileJobs {
			return nil, fmt.Errorf("line %d: over the limit of %d jobs in one file; split the file", number, maxFileJobs)
		}
		job, err := r.job(bytes.Clone(lines.Bytes()))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		jobs = append(jobs, job)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d: over the limit of %d bytes for a job's arguments", r.lines.Load()+1, maxLineBytes)
	}
	return jobs, lines.Err()
}

func (r *jobReader) job(line []byte) (job impl.NewJob, err error) {
	job = r.template
	job.Args = line
	if r.keyField != "" {
		job.Key, err = keyOf(line, r.keyField)
	}
	// A line that is not JSON has no key either, and the first is the better thing to say.
	invalid := job.Validate()
	if _, ok := errors.AsType[*json.SyntaxError](invalid); ok {
		return job, fmt.Errorf("%w (each line must be one whole JSON value, ended by LF or CRLF)", invalid)
	}
	return job, cmp.Or(invalid, err)
}

// keyOf returns a top-level string's value, or a number's digits as they are written.
// A job that silently lost its key would lose its order, so anything else is an error.
func keyOf(args []byte, field string) (key string, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(args, &fields) != nil {
		return "", fmt.Errorf("the arguments are not an object, so they have no field %q for the ordering key", field)
	}
	switch value, ok := fields[field]; {
	case !ok:
		return "", fmt.Errorf("the arguments have no field %q for the ordering key", field)
	case value[0] == '"':
		err = json.Unmarshal(value, &key)
		return key, err
	case value[0] == '-' || '0' <= value[0] && value[0] <= '9':
		return string(value), nil
	}
	return "", fmt.Errorf("field %q must be a string or a number to be the ordering key", field)
}
