package impl

import (
	"errors"
	"fmt"
)

// Values for [errors.Is]. An error from the server stays in the chain as a *pgconn.PgError.
var (
	// ErrLeaseLost means that the attempt already has an outcome: it was rescued, cancelled or reported.
	ErrLeaseLost = errors.New("the lease is lost")
	// ErrOutcomeUnknown means that a commit was sent and no answer came, so it may have happened.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
	// ErrInvalid means that the input broke a rule or a limit. Nothing was changed.
	ErrInvalid = errors.New("invalid input")
	// ErrNotFound means that there is no such job or callback, or is none any longer.
	ErrNotFound = errors.New("not found")
	// ErrWrongState means that the job is not in a state to which the call applies.
	ErrWrongState = errors.New("wrong state")
	// ErrSchemaVersion means that the schema is missing, or older or newer than the library.
	ErrSchemaVersion = errors.New("wrong schema version")
)

// LeaseLostError is the [ErrLeaseLost] of a call that takes leases. Its other leases were served.
type LeaseLostError struct {
	// Jobs holds the ids of the jobs whose leases were lost.
	Jobs []int64
}

// Error names the job, or counts them if there are several.
func (e *LeaseLostError) Error() string {
	if len(e.Jobs) == 1 {
		return fmt.Sprintf("the lease of job %d is lost: the attempt was rescued, cancelled or already reported", e.Jobs[0])
	}
	return fmt.Sprintf("the leases of %d jobs are lost: the attempts were rescued, cancelled or already reported", len(e.Jobs))
}

// Unwrap returns [ErrLeaseLost].
func (e *LeaseLostError) Unwrap() error { return ErrLeaseLost }

const (
	codeInvalidParameter = "22023"
	codeUniqueViolation  = "23505"
	codeCheckViolation   = "23514"
	codeReadOnly         = "25006"
	codeNoSchema         = "3F000"
	codeNoFunction       = "42883"
	codeLeaseLost        = "BR001"
)

// classified is an error that matches one of the values above without repeating its text.
type classified struct {
	class error
	error
}

func (e classified) Unwrap() []error { return []error{e.class, e.error} }

func errorf(class error, format string, args ...any) error {
	return classified{class, fmt.Errorf(format, args...)}
}

// failed names the operation that err ended. It returns nil for nil.
func failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("braid: %s: %w", operation, err)
}
