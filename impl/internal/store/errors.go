package store

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/braid/braid/impl/internal/job"
)

const (
	codeInvalidParameter   = "22023"
	codeUniqueViolation    = "23505"
	codeCheckViolation     = "23514"
	codeReadOnly           = "25006"
	codeNoPrivilege        = "42501"
	codeTooManyConnections = "53300"
	codeLeaseLost          = "BR001"
	codeChanged            = "BR003"
)

// sqlState returns the code of an error from the server, or "". The error may be a handler's, whose methods may panic.
func sqlState(err error) (code string) {
	defer func() { _ = recover() }()
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// refusal is a rule that the SQL enforced, in the SQL's own words.
type refusal struct{ *pgconn.PgError }

func (r refusal) Error() string { return r.Message }

func (r refusal) Unwrap() []error { return []error{job.ErrInvalid, r.PgError} }

func explain(err error) error {
	if code := sqlState(err); code != codeInvalidParameter && code != codeCheckViolation {
		return err
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal{pgErr}
	}
	return job.Errorf(job.ErrInvalid, "%w", err)
}

// RolledBack reports whether the server itself said that the transaction failed. A FATAL
// message does not say so: a backend can be terminated just after it commits.
func RolledBack(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.SeverityUnlocalized == "ERROR" && pgErr.Code[:2] != "08"
}

func UnlessRolledBack(err error) error {
	if err == nil || RolledBack(err) {
		return err
	}
	return job.Errorf(job.ErrOutcomeUnknown, "%w, as no answer came to the commit: %w", job.ErrOutcomeUnknown, err)
}

// IsAboutTheData reports whether the server refused a value or a row, which no retry will change.
func IsAboutTheData(err error) bool {
	code := sqlState(err)
	return strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") || strings.HasPrefix(code, "P0")
}
