package schema

import (
	"errors"
	"fmt"
)

// A VersionError says why this library cannot use a schema, and the way out.
type VersionError string

func (e VersionError) Error() string { return string(e) }

// SQLSTATEs.
const (
	codeNoSchema     = "3F000"
	codeNoFunction   = "42883"
	codeNoPrivilege  = "42501"
	codeLockTimeout  = "55P03"
	codeWrongVersion = "BR002"
)

// A RowReader runs a query and scans its one row.
type RowReader func(sql string, dest ...any) error

// Check returns a [VersionError] unless the schema serves this library.
func (n Name) Check(read RowReader) error {
	var version, oldest int
	// Schema 1 keeps its version in a row, which a dump may have left out.
	err := read(n.Qualify(`SELECT coalesce(braid.schema_version(), 1)`), &version)
	switch code := sqlState(err); {
	case code == codeNoSchema || code == codeNoFunction:
		return VersionError(fmt.Sprintf("schema %q is not installed; run braid migrate, or call Migrate", n))
	case err != nil || version == Version:
		return err
	case version < Version:
		return VersionError(fmt.Sprintf("schema %q is at version %d and this library needs %d; run braid migrate, or call Migrate",
			n, version, Version))
	}
	if err := read(n.Qualify(`SELECT braid.oldest_client()`), &oldest); err != nil || oldest <= Version {
		return err
	}
	return n.tooNew(version, oldest)
}

func (n Name) tooNew(version, oldest int) error {
	return VersionError(fmt.Sprintf("schema %q is at version %d and serves libraries from version %d on, but this one is at %d; upgrade the library",
		n, version, oldest, Version))
}

func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}
