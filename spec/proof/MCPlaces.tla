------------------------------ MODULE MCPlaces ------------------------------
(* Has TLC take every step from states of the invariant, reachable or not. *)
EXTENDS Places, TLC

CONSTANTS Size,  \* so many jobs, and so many stamps and ids have been drawn
          OneIn  \* takes only a share of the states

Few == 0..(Size + 2)
SomeJobs == {[tx |-> IF n \in Txs THEN n ELSE 1, turn |-> n] : n \in 1..Size}
SomeBookmarks == [high : 0..Size, open : SUBSET (1..Size), cluster : 0..1]
None == [high |-> 0, open |-> {}, cluster |-> 0]

ASSUME TLCSet(1, 0)
Sampled == TLCSet(1, TLCGet(1) + 1) /\ TLCGet(1) % OneIn = 0

\* To keep the states few, what nothing reads is zero, and there is a look or one bookmark at most.
AnyState ==
  /\ nextXid = Size + 1 /\ xid \in [Txs -> 0..Size] /\ committed \in SUBSET Txs /\ IdsAreUnique
  /\ stamp = Size /\ stampOf \in [Jobs -> 0..stamp] /\ placed = JobsOf(committed) \ Arrived
  /\ xidOf \in {f \in [Jobs -> 0..Size] : \A j \in Jobs : f[j] = 0 <=> j \notin Arrived} /\ ArrivalsAreWhole
  /\ ahead \in [Txs -> SUBSET committed] /\ StampsAreInOrder
  /\ before = [j \in Jobs |-> {i \in placed : j \in placed /\ MustPrecede(i, j)}]
  /\ cluster \in 0..1 /\ Sampled
  /\ \/ NoLook /\ bookmarks \in {{b} : b \in Bookmarks} \cup {{}}
     \/ /\ looking = TRUE /\ bookmarks = {}
        /\ found \in SUBSET Seen /\ high \in 0..stamp /\ xmax \in 1..nextXid /\ xip \in SUBSET (1..(xmax - 1))
  /\ Invariant

\* TLC checks where a step leads, and does not go on from there.
OneStep == stamp' < 0

\* A fault: the invariant says nothing of a look, and so is true but not inductive.
Anything == TRUE
=============================================================================
