package proptest

// LongRacePlans are the soak's.
var LongRacePlans = racePlans(longRace)
