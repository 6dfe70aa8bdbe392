---------------------------- MODULE MCSchedules -----------------------------
(* Faults of Schedules. A broken config puts one in a definition's place. *)
EXTENDS Schedules

NoCallerHasIt == \A c \in Callers : tx[c] = Idle
NoWorkerHasIt == \A w \in Workers : tx[w] = Idle
SinceLastTick(r) == r.last
SinceNow(r) == now
Always(old, new) == TRUE
=============================================================================
