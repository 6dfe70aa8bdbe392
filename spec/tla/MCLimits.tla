------------------------------ MODULE MCLimits ------------------------------
(* Parts of Limits, and its faults. *)
EXTENDS Limits

\* Claims against changes of the limit, when every attempt succeeds.
ChangesNext ==
  \/ \E n \in Limits : SetQueue(n)
  \/ \E c \in Claimers : ReadSettings(c) \/ LockQueue(c) \/ Count(c) \/ NextRun(c) \/ Claim(c)
  \/ \E p \in Places : Complete(p)

\* Every ending, under a limit that stays.
EndingsNext ==
  \/ \E c \in Claimers : ReadSettings(c) \/ LockQueue(c) \/ Count(c) \/ NextRun(c) \/ Claim(c)
  \/ \E p \in Places : Complete(p) \/ Cancel(p) \/ Fail(p) \/ RescueLease(p) \/ Age(p) \/ Extend(p)
  \/ \E p \in Places : CompleteTx(p) \/ Commit(p) \/ Rollback(p) \/ LeaseLost(p)

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

CountThenLock(c) ==
  /\ Did(c, "nothing") /\ cursor < Len(lane)
  /\ Become(c, [Idle EXCEPT !.did = "read settings", !.limit = limit, !.counted = Tallied])
FoundBefore(c) == claim[c].counted
Never(c) == FALSE
TurnedOnOrOff(c) == (limit = 0) # (claim[c].limit = 0)
PassedIfUnlimited(c) == IF claim[c].limit = 0 THEN [tally EXCEPT !.upTo = claim[c].next] ELSE tally
EndedOrExpired(p) == outcomes[p] # "none" \/ p \in expired
EndedOrCompleting(p) == outcomes[p] # "none" \/ p \in completing
EndedByItsWorker(p) == outcomes[p] \in {"completed", "failed"}
WithoutItsJob(p) == [tally EXCEPT !.open = {o \in @ : lane[o] # lane[p]}]
=============================================================================
