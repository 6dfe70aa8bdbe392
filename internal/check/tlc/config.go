package tlc

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Config is a file Spec.Case.cfg, which is checked against MCSpec.tla beside it.
type Config struct {
	Dir, Name  string
	Spec       string
	Story      string   // its opening comment
	Violates   string   // from the comment "Violates: Name"; empty if it must pass
	Soak       bool     // from the comment "Soak": too big for every run
	Long       bool     // from the comment "Long": it repays Java's optimising compiler
	Partial    bool     // it names a NEXT of its own, with only some of the spec's actions
	Checks     []string // its invariants and properties
	uncounted  bool
	properties []string
	constants  map[string]string
}

var assignment = regexp.MustCompile(`^(\w+) = (.+)$`)

// Configs loads every config in a folder.
func Configs(dir string) ([]Config, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var configs []Config
	for _, f := range files {
		if name, ok := strings.CutSuffix(f.Name(), ".cfg"); ok {
			c, err := Load(dir, name)
			if err != nil {
				return nil, err
			}
			configs = append(configs, c)
		}
	}
	return configs, nil
}

// Load reads one config, named without its extension.
func Load(dir, name string) (Config, error) {
	text, err := os.ReadFile(filepath.Join(dir, name+".cfg"))
	if err != nil {
		return Config{}, err
	}
	c := Config{Dir: dir, Name: name, constants: map[string]string{}}
	c.Spec, _, _ = strings.Cut(name, ".")
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		first, rest, _ := strings.Cut(line, " ")
		switch m := assignment.FindStringSubmatch(line); {
		case m != nil:
			c.constants[m[1]] = m[2]
		case line == `\* Soak`:
			c.Soak = true
		case line == `\* Long`:
			c.Long = true
		case strings.HasPrefix(line, `\* Violates:`):
			c.Violates = strings.TrimSpace(strings.TrimPrefix(rest, "Violates:"))
		case first == `\*`:
			c.Story = strings.TrimSpace(c.Story + " " + rest)
		case first == "NEXT":
			c.Partial = rest != "Next"
		case first == "INVARIANTS" || first == "INVARIANT":
			c.Checks = append(c.Checks, strings.Fields(rest)...)
		case first == "PROPERTIES" || first == "PROPERTY":
			c.Checks = append(c.Checks, strings.Fields(rest)...)
			c.properties = append(c.properties, strings.Fields(rest)...)
		}
	}
	return c, nil
}

// Constants returns the values that the config gives its spec's constants.
func (c Config) Constants() (Record, error) {
	values := Record{}
	for name, text := range c.constants {
		v, err := Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%s: constant %s: %w", c.Name, name, err)
		}
		values[name] = v
	}
	return values, nil
}

// Judge returns an error unless a run ended as the config says that it must.
func (c Config) Judge(r Result) error {
	switch {
	case r.Violated == c.Violates && len(r.Untaken) == 0:
		return nil
	case r.Violated == c.Violates:
		return fmt.Errorf("%s never takes %s", c.Name, strings.Join(r.Untaken, ", "))
	case c.Violates == "":
		return fmt.Errorf("%s violates %s", c.Name, r.Violated)
	case r.Violated == "":
		return fmt.Errorf("%s must violate %s, but passes", c.Name, c.Violates)
	default:
		return fmt.Errorf("%s must violate %s, but violates %s", c.Name, c.Violates, r.Violated)
	}
}
