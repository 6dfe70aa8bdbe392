// Package compat holds the tests that keep a release's promises: what programs call keeps
// working, released migrations never change, and a released database or trace still opens.
// docs/releasing.md says how to record a release.
package compat
