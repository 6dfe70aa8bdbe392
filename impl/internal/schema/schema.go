// Package schema holds Braid's SQL and installs it. Tables change through the numbered folders:
// v1, and then those of tables/. Every function and view is in code/, which is applied again
// whenever it changes. The templates of install/ join them into the SQL that [Name.Migrate] runs
// and [Name.Script] prints. The files name the schema "braid"; [Name.Qualify] points them at another.
package schema

import (
	"embed"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Version is the schema version that this library installs, and the oldest that it can use.
const Version = 2

// OldestClient is the lowest [Version] of a library that works on this library's schema.
const OldestClient = 2

// Default is the schema that the SQL is written for.
const Default Name = "braid"

//go:embed v1/*.sql tables/*/*.sql code/*.sql install/*.sql
var files embed.FS

// Name is a schema's name.
type Name string

// The name is pasted into identifiers, string literals and format strings alike.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_ .-]*$`)

// Valid reports whether the SQL can be pointed at n.
func (n Name) Valid() bool {
	return len(n) <= 63 && plainName.MatchString(string(n)) && !strings.HasPrefix(string(n), "pg_")
}

// Qualify rewrites sql to use this schema.
func (n Name) Qualify(sql string) string {
	if n == Default {
		return sql
	}
	return strings.ReplaceAll(sql, "braid.", pgx.Identifier{string(n)}.Sanitize()+".")
}
