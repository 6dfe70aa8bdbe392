// Package dashboardtest tests the dashboard on a real PostgreSQL and in a real browser.
// The tests stand apart to keep what they need out of an importer's go.sum.
package dashboardtest
