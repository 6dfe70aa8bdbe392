// Package proptest draws plans with rapid, and its tests run them on PostgreSQL.
//
// TestStepByStep holds the engine against the model after every step.
// TestWaits does the same while steps wait for locks.
// TestRaces lets ten clients loose at once and has porcupine judge the history.
// Batches has the plans that they run.
// A failure writes a shrunk trace and prints the command that replays it.
//
// The run is seeded; -rapid.seed and -rapid.checks change it. BRAID_SOAK=10m
// searches from fresh seeds for that long.
package proptest
