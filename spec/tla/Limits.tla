------------------------------- MODULE Limits -------------------------------
(***************************************************************************)
(* How a claim finds its room under a limit, statement by statement,        *)
(* against endings and changes of the limit that take none of its locks.    *)
(*                                                                          *)
(* No ending gives a place back. A live lease is a receipt with no outcome, *)
(* and a claim counts those. So that it need not read every receipt, it     *)
(* leaves a tally: all receipts up to here have ended, but for these.       *)
(*                                                                          *)
(* One lane, whose jobs have their places as they enter. A run is one       *)
(* entry, and a claim one run. A key's limit is the same count, over that   *)
(* key's entries; Turns has what becomes of a job that has no room. Fail    *)
(* also stands for a snooze, a wait for a callback and a death. A claim     *)
(* that rolls back has done nothing, and a worker may stop at any time.     *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,      \* 1..n, which have the first places
          Places,    \* 1..m; each beyond those is a retry or a rescue
          Claimers,  \* 1..n
          Limits     \* those that may be set; 0 is none

VARIABLES
  limit,
  lane,        \* place -> its job
  cursor,      \* every place up to this has a receipt
  outcomes,    \* place -> how its entry ended, or "none"
  expired,     \* the live leases whose time has run out
  completing,  \* the places whose outcomes a caller's open transaction has written
  late,        \* the places whose workers have reported after losing them
  tally,       \* what the last limited claim left
  claim,       \* claimer -> its transaction
  over         \* history: some claim took a job for which it had no room

vars == <<limit, lane, cursor, outcomes, expired, completing, late, tally, claim, over>>

\* "limit" is as it first read that, "counted" the leases that it found, and "next" the place that it will take.
\* "binding" is history: the limit that was set when it read that place.
Idle == [did |-> "nothing", limit |-> 0, counted |-> {}, next |-> 0, binding |-> 0]
Locked == {"locked queue", "counted", "read run"}

TypeOK ==
  /\ limit \in Limits /\ lane \in Seq(Jobs) /\ cursor \in 0..Len(lane) /\ over \in BOOLEAN
  /\ outcomes \in [Places -> {"none", "completed", "failed", "rescued", "cancelled"}]
  /\ expired \cup completing \cup late \cup tally.open \subseteq 1..cursor /\ tally.upTo \in 0..cursor
  /\ \A c \in Claimers : claim[c].did \in Locked \cup {"nothing", "read settings"}

Init ==
  /\ limit \in Limits /\ lane = [j \in Jobs |-> j] /\ cursor = 0 /\ outcomes = [p \in Places |-> "none"]
  /\ expired = {} /\ completing = {} /\ late = {} /\ tally = [upTo |-> 0, open |-> {}]
  /\ claim = [c \in Claimers |-> Idle] /\ over = FALSE

Live == {p \in 1..cursor : outcomes[p] = "none"}

SetQueue(n) ==
  /\ n # limit /\ limit' = n
  /\ UNCHANGED <<lane, cursor, outcomes, expired, completing, late, tally, claim, over>>

-----------------------------------------------------------------------------
(* A claim *)

Did(c, did) == claim[c].did = did
Become(c, next) ==
  claim' = [claim EXCEPT ![c] = next] /\ UNCHANGED <<limit, lane, cursor, outcomes, expired, completing, late, tally, over>>

ReadSettings(c) ==
  /\ Did(c, "nothing") /\ cursor < Len(lane)
  /\ Become(c, [Idle EXCEPT !.did = "read settings", !.limit = limit])

Exclusive(c) == claim[c].limit > 0
MayLock(c) == \A d \in Claimers \ {c} : claim[d].did \in Locked => ~Exclusive(c) /\ ~Exclusive(d)

LockQueue(c) == Did(c, "read settings") /\ MayLock(c) /\ Become(c, [claim[c] EXCEPT !.did = "locked queue"])

HasEnded(p) == outcomes[p] # "none"
Tallied == {p \in tally.open \cup (tally.upTo + 1)..cursor : ~HasEnded(p)}
Found(c) == Tallied

\* In one snapshot, which is taken after the lock. No lease begins while that is held, so the count can only fall.
\* Nobody reads the new tally before the commit, and the old one is also true if there is none.
Count(c) ==
  /\ Did(c, "locked queue")
  /\ claim' = [claim EXCEPT ![c].did = "counted", ![c].counted = IF claim[c].limit > 0 THEN Found(c) ELSE {}]
  /\ tally' = IF claim[c].limit > 0 THEN [upTo |-> cursor, open |-> Tallied] ELSE tally
  /\ UNCHANGED <<limit, lane, cursor, outcomes, expired, completing, late, over>>

HasRoom(c) == claim[c].limit = 0 \/ Cardinality(claim[c].counted) < claim[c].limit
LaneIsFree == \A d \in Claimers : ~Did(d, "read run")
Changed(c) == limit # claim[c].limit

\* Takes the lane's lock, and reads the cursor, the entry and the settings in one snapshot. A claim by key reads the
\* settings a little sooner, but holds the place lock from then on, so it can find no entry that is newer.
NextRun(c) ==
  /\ Did(c, "counted")
  /\ Become(c, IF HasRoom(c) /\ LaneIsFree /\ ~Changed(c) /\ cursor < Len(lane)
               THEN [claim[c] EXCEPT !.did = "read run", !.next = cursor + 1, !.binding = limit] ELSE Idle)

\* Writes the receipt, and commits. The next count finds it, however many claims have had no limit meanwhile.
AfterClaim(c) == tally
Claim(c) ==
  /\ Did(c, "read run") /\ claim' = [claim EXCEPT ![c] = Idle] /\ cursor' = claim[c].next /\ tally' = AfterClaim(c)
  /\ over' = (over \/ claim[c].binding \in 1..Cardinality(Live))
  /\ UNCHANGED <<limit, lane, outcomes, expired, completing, late>>

-----------------------------------------------------------------------------
(* Endings. Each is one row of outcomes, whose key lets only one in. *)

End(p, how) ==
  /\ p \in Live /\ outcomes' = [outcomes EXCEPT ![p] = how]
  /\ expired' = expired \ {p} /\ completing' = completing \ {p}
  /\ UNCHANGED <<limit, cursor, late, tally, claim, over>>

Reenter(p) == Len(lane) + 1 \in Places /\ lane' = Append(lane, lane[p])

Complete(p) == p \notin completing /\ End(p, "completed") /\ UNCHANGED lane
Cancel(p) == p \notin completing /\ End(p, "cancelled") /\ UNCHANGED lane
Fail(p) == p \notin completing /\ End(p, "failed") /\ Reenter(p)
RescueLease(p) == p \in expired \ completing /\ End(p, "rescued") /\ Reenter(p)

Age(p) ==
  /\ p \in Live \ expired /\ expired' = expired \cup {p}
  /\ UNCHANGED <<limit, lane, cursor, outcomes, completing, late, tally, claim, over>>

\* A lease that has expired is still its worker's, until it is rescued.
Extend(p) ==
  /\ p \in expired /\ expired' = expired \ {p}
  /\ UNCHANGED <<limit, lane, cursor, outcomes, completing, late, tally, claim, over>>

CompleteTx(p) ==
  /\ p \in Live \ completing /\ completing' = completing \cup {p}
  /\ UNCHANGED <<limit, lane, cursor, outcomes, expired, late, tally, claim, over>>

Commit(p) == p \in completing /\ End(p, "completed") /\ UNCHANGED lane

Rollback(p) ==
  /\ p \in completing /\ completing' = completing \ {p}
  /\ UNCHANGED <<limit, lane, cursor, outcomes, expired, late, tally, claim, over>>

\* A worker comes back after its rescue. Its outcome is refused, and it writes nothing else.
AfterRefusal(p) == tally
LeaseLost(p) ==
  /\ outcomes[p] = "rescued" /\ p \notin late /\ late' = late \cup {p} /\ tally' = AfterRefusal(p)
  /\ UNCHANGED <<limit, lane, cursor, outcomes, expired, completing, claim, over>>

Next ==
  \/ \E n \in Limits : SetQueue(n)
  \/ \E c \in Claimers : ReadSettings(c) \/ LockQueue(c) \/ Count(c) \/ NextRun(c) \/ Claim(c)
  \/ \E p \in Places : Complete(p) \/ Cancel(p) \/ Fail(p) \/ RescueLease(p) \/ Age(p) \/ Extend(p)
  \/ \E p \in Places : CompleteTx(p) \/ Commit(p) \/ Rollback(p) \/ LeaseLost(p)

-----------------------------------------------------------------------------
(* Guarantees *)

\* No lease begins beside as many as the limit allows. A limit that is lowered ends none.
WithinLimit == ~over

\* Every ending frees its place, so a queue in which nothing runs has room.
NoLeak == Tallied \subseteq Live
=============================================================================
