package traces

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine leaves room for one enqueue of a million keyed jobs.
const maxLine = 256 << 20

type headerLine struct {
	Version int `json:"braid_trace"`
	Header
}

type endLine struct {
	End bool `json:"end"`
}

// Read reads a whole trace. An error names the line and the cause.
func Read(r io.Reader) (*Trace, error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	var p parser
	for lines.Scan() {
		p.line++
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			if err := p.parse(text); err != nil {
				return nil, fmt.Errorf("line %d: %w", p.line, err)
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: longer than the limit of %d MiB", p.line+1, maxLine>>20)
	case err != nil:
		return nil, fmt.Errorf("line %d: %w", p.line+1, err)
	case !p.begun:
		return nil, errors.New(`line 1: the file is empty; a trace begins with {"braid_trace":1}`)
	case !p.ended:
		return nil, fmt.Errorf(`line %d: the trace is truncated; its last line must be {"end":true}`, p.line)
	}
	return &p.trace, nil
}

type parser struct {
	trace        Trace
	line         int
	begun, ended bool
	planned      map[int64]bool
}

func (p *parser) parse(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("not UTF-8 text")
	}
	var kind struct {
		Version *int             `json:"braid_trace"`
		Do      *json.RawMessage `json:"do"`
		Op      *json.RawMessage `json:"op"`
		End     bool             `json:"end"`
	}
	if err := json.Unmarshal(text, &kind); err != nil {
		return explain(err, text)
	}
	switch {
	case p.ended:
		return errors.New("text after the end mark; a file holds one trace")
	case !p.begun && kind.Version == nil:
		return errors.New(`not a Braid trace; the first line must be a header such as {"braid_trace":1}`)
	case !p.begun:
		return p.parseHeader(*kind.Version, text)
	case kind.Do != nil:
		return p.parseStep(text)
	case kind.Op != nil:
		op := Op{Line: p.line}
		if err := decode(text, &op); err != nil {
			return err
		}
		p.trace.History = append(p.trace.History, op)
		return op.Validate()
	case kind.End:
		p.ended = true
		return decode(text, &endLine{})
	}
	return errors.New(`expected a step ("do"), an operation ("op") or {"end":true}`)
}

func (p *parser) parseHeader(version int, text []byte) error {
	if version > formatVersion {
		return fmt.Errorf("the trace has version %d, and this braid reads up to version %d; upgrade braid", version, formatVersion)
	}
	if version < 1 {
		return fmt.Errorf("there is no version %d of the format; versions start at 1", version)
	}
	var h headerLine
	if err := decode(text, &h); err != nil {
		return err
	}
	p.begun, p.trace.Header, p.planned = true, h.Header, map[int64]bool{}
	return h.validate()
}

func (p *parser) parseStep(text []byte) error {
	var step Step
	if err := decode(text, &step); err != nil {
		return err
	}
	if err := cmp.Or(step.validate(), step.validateIn(p.trace.Mode)); err != nil {
		return err
	}
	for _, j := range step.Jobs {
		if p.planned[j.Job] {
			return fmt.Errorf("the plan enqueues job %d twice; give each job its own number", j.Job)
		}
		p.planned[j.Job] = true
	}
	p.trace.Plan = append(p.trace.Plan, step)
	return nil
}

// decode refuses unknown fields: a misspelt one would silently change the verdict.
func decode(text []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return explain(err, text)
	}
	return nil
}

func explain(err error, text []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if text[0] == '{' && errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(any)), io.ErrUnexpectedEOF) {
			return errors.New("the line is truncated; each line must be one whole JSON object")
		}
		return fmt.Errorf("not a JSON object: %w at byte %d", err, syntax.Offset)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mistyped.Field == "" {
			return fmt.Errorf("a JSON %s where an object belongs", mistyped.Value)
		}
		return fmt.Errorf("%q cannot be a JSON %.40s; it must be of type %s", mistyped.Field, mistyped.Value, mistyped.Type.Kind())
	}
	return err
}

// ReadFile reads the trace at path.
func ReadFile(path string) (*Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	t, err := Read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Write writes the trace in the current version of the format.
func (t *Trace) Write(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	e := json.NewEncoder(buffered)
	e.SetEscapeHTML(false)
	err := e.Encode(headerLine{formatVersion, t.Header})
	for i := 0; i < len(t.Plan) && err == nil; i++ {
		err = e.Encode(&t.Plan[i])
	}
	for i := 0; i < len(t.History) && err == nil; i++ {
		err = e.Encode(&t.History[i])
	}
	if err != nil {
		return err
	}
	return errors.Join(e.Encode(endLine{true}), buffered.Flush())
}

// WriteFile writes the trace to path, replacing what was there.
func (t *Trace) WriteFile(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(t.Write(f), f.Close())
}
