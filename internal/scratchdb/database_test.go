package scratchdb

import "testing"

func TestWithDatabase(t *testing.T) {
	for _, c := range [][2]string{
		{"postgres://u:p@h:1/old?sslmode=disable", "postgres://u:p@h:1/new?sslmode=disable"},
		{"postgresql://h?dbname=old&options=-c%20a%3Db", "postgresql://h/new?options=-c%20a%3Db"},
		{"host=h dbname=old", "host=h dbname=old dbname=new"},
	} {
		if got := withDatabase(c[0], "new"); got != c[1] {
			t.Errorf("withDatabase(%q) = %q, want %q", c[0], got, c[1])
		}
	}
}
