package main

import (
	"strings"
	"testing"
)

// A script passes its language's largest time, and someone lists the jobs as JSON.
func TestRunAtTakesNeverAsAnyLanguageWritesIt(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	nevers := []string{
		"9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.9999999", "9999-12-31 23:59:59.999999", "9999-12-31T23:59:59-12:00",
		"+1000000000-12-31T23:59:59.999999999Z", "+999999999-12-31T23:59:59.999999999-18:00", "+275760-09-13T00:00:00.000Z",
		"292277024627-12-06T15:30:07Z", "infinity",
	}
	for _, never := range nevers {
		c.enqueue("q", "k", "--run-at", never)
	}
	equal(t, strings.Count(c.ok("job", "list", "--json"), `"9999-12-3`), len(nevers))
}
