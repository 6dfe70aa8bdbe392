// Package enginetest tests package impl on a real PostgreSQL. The tests stand apart because
// go mod tidy records, for every importer, what the tests of an imported package need.
package enginetest
