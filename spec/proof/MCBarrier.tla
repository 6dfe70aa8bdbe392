------------------------------ MODULE MCBarrier -----------------------------
(* Has TLC take every step from states of the invariant, reachable or not. *)
EXTENDS Barrier, TLC

CONSTANT Size

\* One key, on two shards by turns.
SomeEntries == {[job |-> n, key |-> 0, shard |-> n % 2, width |-> 0] : n \in 1..Size}
OnOtherShard == [e \in Entries |-> {f \in Entries : f.shard # e.shard}]

\* To keep the states few, no entry comes before itself.
Relations == {r \in [Entries -> SUBSET Entries] : \A e \in Entries : e \notin r[e]}

AnyState ==
  /\ calls \in [Producers -> SUBSET Entries] /\ claims = 0
  /\ stamped \in SUBSET Entries /\ ready \in SUBSET stamped /\ placed \in SUBSET ready /\ StagesAreNested
  /\ ahead \in Relations /\ AheadIsCommittedOrOwn
  /\ earlier \in Relations /\ Invariant

\* TLC checks where a step leads, and does not go on from there.
OneStep == claims' < 0
=============================================================================
