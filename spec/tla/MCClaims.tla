------------------------------ MODULE MCClaims ------------------------------
(* A part of Claims, and its faults. *)
EXTENDS Claims

\* For a queue that is never strict.
KeylessNext ==
  \/ Enqueue \/ \E s \in Settings : SetQueue(s)
  \/ \E c \in Claimers : ReadSettings(c) \/ ChooseLock(c) \/ LockQueue(c) \/ OpenQueue(c)
  \/ \E c \in Claimers : TryLane(c) \/ NextRun(c) \/ Claim(c) \/ Commit(c)

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

Never(c) == FALSE
Always(c) == TRUE
OnlyStrictTakesTurns(mode) == "strict" \in mode
HasExclusiveLock(c) == claim[c].lock = "exclusive"
=============================================================================
