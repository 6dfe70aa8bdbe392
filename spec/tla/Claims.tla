------------------------------- MODULE Claims -------------------------------
(***************************************************************************)
(* A claim, statement by statement, against changes of its queue's settings *)
(* that take none of its locks. The settings decide which lock a claim      *)
(* needs, so it reads them first, and again with each run's entries.        *)
(*                                                                          *)
(* One lane, and jobs of one key that have their places as they enter. A    *)
(* run is one entry. No job ends and no time passes, so a key is freed only *)
(* when strict is off, and a rate limit allows one job. StrictKeys has what *)
(* becomes of a parked job. A claim that rolls back has done nothing.       *)
(***************************************************************************)
EXTENDS Common, TLC

CONSTANTS Jobs,      \* 1..n, enqueued in that order; a job's number is its place
          Claimers,  \* 1..n
          Settings   \* those of "strict", "paused" and "limited" that may be turned on

VARIABLES
  settings,  \* those that are on
  last,      \* the lane's last place
  stored,    \* what claims have committed: the cursor, whether the key is held, and the rate limit's tokens
  claim,     \* claimer -> its transaction
  handed,    \* history: job -> how often a claim has returned it
  bound      \* history: setting -> the jobs that were enqueued since it was turned on

vars == <<settings, last, stored, claim, handed, bound>>

\* "mode" is the settings as it first read them, "next" the place that it last looked for, and "wrote" the
\* fields of "stored" that it has changed.
Idle == [did |-> "nothing", mode |-> {}, lock |-> "none", max |-> 0, next |-> 0, got |-> {}, wrote |-> <<>>]
InLane == {"locked lane", "read run"}
InQueue == InLane \cup {"locked queue", "opened", "finished"}

TypeOK ==
  /\ settings \subseteq Settings /\ last \in Jobs \cup {0}
  /\ stored \in [cursor : 0..last, held : BOOLEAN, spent : Nat]
  /\ handed \in [Jobs -> Nat] /\ bound \in [Settings -> SUBSET Jobs]
  /\ \A c \in Claimers : claim[c].did \in InQueue \cup {"nothing", "read settings", "chose lock"} /\ claim[c].got \subseteq Jobs

Init ==
  /\ settings = {} /\ last = 0 /\ stored = [cursor |-> 0, held |-> FALSE, spent |-> 0]
  /\ claim = [c \in Claimers |-> Idle] /\ handed = [j \in Jobs |-> 0] /\ bound = [s \in Settings |-> {}]

SetQueue(s) ==
  /\ settings' = IF s \in settings THEN settings \ {s} ELSE settings \cup {s}
  /\ bound' = [bound EXCEPT ![s] = {}]
  /\ UNCHANGED <<last, stored, claim, handed>>

Enqueue ==
  /\ last + 1 \in Jobs /\ last' = last + 1
  /\ bound' = [s \in Settings |-> IF s \in settings THEN bound[s] \cup {last'} ELSE {}]
  /\ UNCHANGED <<settings, stored, claim, handed>>

-----------------------------------------------------------------------------
(* A claim *)

\* A statement sees what has committed, and its own transaction's writes.
Seen(c) == claim[c].wrote @@ stored
Did(c, did) == claim[c].did = did
Then(c, did) == [claim[c] EXCEPT !.did = did]
Become(c, next) == claim' = [claim EXCEPT ![c] = next] /\ UNCHANGED <<settings, last, stored, handed, bound>>
Others(c) == {claim[d] : d \in {e \in Claimers \ {c} : claim[e].did \in InQueue}}

\* A claim that finds a pause ends here.
ReadSettings(c) ==
  /\ Did(c, "nothing") /\ "paused" \notin settings
  /\ Become(c, [Then(c, "read settings") EXCEPT !.mode = settings])

NeedsTurns(mode) == mode \cap {"strict", "limited"} # {}

\* Reads the book, with no lock yet.
ChooseLock(c) ==
  /\ Did(c, "read settings")
  /\ Become(c, [Then(c, "chose lock") EXCEPT !.lock = IF NeedsTurns(claim[c].mode) \/ stored.held THEN "exclusive" ELSE "shared"])

LockQueue(c) ==
  /\ Did(c, "chose lock") /\ \A other \in Others(c) : {other.lock, claim[c].lock} = {"shared"}
  /\ Become(c, Then(c, "locked queue"))

\* Keys are held though the claim did not find the queue strict. That cannot change under its lock.
MeetsKeys(c) == "strict" \notin claim[c].mode /\ stored.held
MayDissolve(c) == claim[c].lock = "exclusive" /\ "strict" \notin settings
Opened(c) == [Then(c, "opened") EXCEPT !.max = IF "limited" \in claim[c].mode THEN 1 - stored.spent ELSE Cardinality(Jobs)]

\* Reads the book again, and the tokens.
OpenQueue(c) ==
  /\ Did(c, "locked queue") /\ ~(MeetsKeys(c) /\ MayDissolve(c))
  /\ Become(c, IF MeetsKeys(c) THEN Idle ELSE Opened(c))

DissolveLines(c) ==
  /\ Did(c, "locked queue") /\ MeetsKeys(c) /\ MayDissolve(c)
  /\ Become(c, [Opened(c) EXCEPT !.wrote = [held |-> FALSE]])

\* A claim keeps a lane's lock until it commits.
LaneIsFree(c) == \A other \in Others(c) : other.did \notin InLane /\ other.next = 0

TryLane(c) ==
  /\ Did(c, "opened")
  /\ Become(c, Then(c, IF claim[c].max > 0 /\ LaneIsFree(c) THEN "locked lane" ELSE "finished"))

Changed(c) == settings # claim[c].mode

\* The cursor, the entries and the settings, in one snapshot.
NextRun(c) == LET next == Seen(c).cursor + 1 IN
  /\ Did(c, "locked lane")
  /\ Become(c, [Then(c, IF Changed(c) \/ next > last THEN "finished" ELSE "read run") EXCEPT !.next = next])

\* Admits or parks the entry, and writes the receipt. Its statements read only what its locks keep still.
Claim(c) ==
  LET strict == "strict" \in claim[c].mode
      got == IF strict /\ Seen(c).held THEN claim[c].got ELSE claim[c].got \cup {claim[c].next}
      wrote == [cursor |-> claim[c].next] @@ (IF strict THEN [held |-> TRUE] ELSE <<>>) @@ claim[c].wrote
  IN /\ Did(c, "read run")
     /\ Become(c, [Then(c, IF Cardinality(got) < claim[c].max THEN "locked lane" ELSE "finished") EXCEPT !.got = got, !.wrote = wrote])

\* Spends its tokens too, which only the holder of the same lock reads.
Commit(c) ==
  /\ Did(c, "finished") /\ claim' = [claim EXCEPT ![c] = Idle]
  /\ stored' = [Seen(c) EXCEPT !.spent = IF "limited" \in claim[c].mode THEN @ + Cardinality(claim[c].got) ELSE @]
  /\ handed' = [j \in Jobs |-> IF j \in claim[c].got THEN handed[j] + 1 ELSE handed[j]]
  /\ UNCHANGED <<settings, last, bound>>

Next ==
  \/ Enqueue \/ \E s \in Settings : SetQueue(s)
  \/ \E c \in Claimers : ReadSettings(c) \/ ChooseLock(c) \/ LockQueue(c) \/ OpenQueue(c) \/ DissolveLines(c)
  \/ \E c \in Claimers : TryLane(c) \/ NextRun(c) \/ Claim(c) \/ Commit(c)

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* Guarantees. A setting binds every job that is enqueued after it, however early the claim began. *)

HandedUnder(s) == IF s \in Settings THEN Cardinality({j \in bound[s] : handed[j] > 0}) ELSE 0

StrictKeys == HandedUnder("strict") <= 1
Pause == HandedUnder("paused") = 0
RateLimit == HandedUnder("limited") <= 1

OneOutcome == \A j \in Jobs : handed[j] <= 1
=============================================================================
