------------------------------- MODULE Barrier ------------------------------
(***************************************************************************)
(* KeyOrder, in the part of TLA+ that z3 can be given, with an inductive    *)
(* invariant. An entry may have been routed by any width, so no width is    *)
(* current. Rescued entries are left out: they only make others wait.       *)
(***************************************************************************)
EXTENDS Naturals

CONSTANTS Producers, Entries, MayShare

ASSUME Entries \subseteq [job : Nat, key : Nat, shard : Nat, width : Nat]
ASSUME MayShare \in [Entries -> SUBSET Entries]

\* All that is needed of the arithmetic. remainders.smt2 proves it for any key and widths.
SeesEveryKey == \A e \in Entries, f \in Entries : e.key = f.key /\ e.shard # f.shard => f \in MayShare[e]
ASSUME SeesEveryKey

VARIABLES
  calls,    \* producer -> the entries that its open transaction has written
  stamped,  \* the live, unclaimed entries whose commit has begun
  ready,    \* those of them that have committed
  placed,   \* those of them that have a place
  earlier,  \* entry -> those before it: the placed ones by place, then the others by stamp; before its stamp, by call
  ahead,    \* history: entry -> those of its key that it must not overtake
  claims    \* history: tells a claim from a cancellation

vars == <<calls, stamped, ready, placed, earlier, ahead, claims>>

TypeOK ==
  /\ calls \in [Producers -> SUBSET Entries] /\ claims \in Nat
  /\ stamped \subseteq Entries /\ ready \subseteq Entries /\ placed \subseteq Entries
  /\ earlier \in [Entries -> SUBSET Entries] /\ ahead \in [Entries -> SUBSET Entries]

Init ==
  /\ calls = [p \in Producers |-> {}] /\ stamped = {} /\ ready = {} /\ placed = {} /\ claims = 0
  /\ earlier = [e \in Entries |-> {}] /\ ahead = [e \in Entries |-> {}]

Live == {e \in Entries : e \in ready \/ \E p \in Producers : e \in calls[p]}
OfKey(entries, e) == {f \in entries : f.key = e.key}
Committing(p) == calls[p] \cap stamped # {}

\* Once the commit has begun a call is stamped at once, and its transaction moves to that stamp.
Write(p, e) ==
  /\ e \notin Live /\ calls' = [calls EXCEPT ![p] = calls[p] \cup {e}]
  /\ stamped' = IF Committing(p) THEN stamped \cup {e} ELSE stamped
  /\ earlier' = IF ~Committing(p) THEN [earlier EXCEPT ![e] = calls[p]]
                ELSE [f \in Entries |-> IF f = e THEN stamped
                                        ELSE IF f \in calls[p] THEN earlier[f] \cup (stamped \ calls[p])
                                        ELSE earlier[f] \ calls[p]]
  /\ ahead' = [ahead EXCEPT ![e] = {f \in Entries : \E c \in OfKey(calls[p], e) : f = c \/ f \in ahead[c]}]
  /\ UNCHANGED <<ready, placed, claims>>

Stamp(p) ==
  /\ calls[p] # {} /\ ~Committing(p) /\ stamped' = stamped \cup calls[p]
  /\ earlier' = [e \in Entries |-> IF e \in calls[p] THEN earlier[e] \cup stamped ELSE earlier[e]]
  /\ ahead' = [e \in Entries |-> IF e \in calls[p] THEN ahead[e] \cup OfKey(ready, e) ELSE ahead[e]]
  /\ UNCHANGED <<calls, ready, placed, claims>>

Commit(p) ==
  /\ Committing(p) /\ calls' = [calls EXCEPT ![p] = {}] /\ ready' = ready \cup calls[p]
  /\ UNCHANGED <<stamped, placed, earlier, ahead, claims>>

Drop(gone) ==
  /\ stamped' = stamped \ gone /\ ready' = ready \ gone /\ placed' = placed \ gone
  /\ earlier' = [e \in Entries |-> IF e \in gone THEN {} ELSE earlier[e] \ gone]
  /\ ahead' = [e \in Entries |-> IF e \in gone THEN {} ELSE ahead[e] \ gone]

Rollback(p) == Committing(p) /\ calls' = [calls EXCEPT ![p] = {}] /\ Drop(calls[p]) /\ UNCHANGED claims

Move(e) ==
  /\ e \notin Live /\ stamped' = stamped \cup {e} /\ ready' = ready \cup {e}
  /\ earlier' = [earlier EXCEPT ![e] = stamped] /\ ahead' = [ahead EXCEPT ![e] = OfKey(ready, e)]
  /\ UNCHANGED <<calls, placed, claims>>

Batch == ready \ placed  \* every shard's at once

\* The batch overtakes the slow commits.
Place ==
  /\ Batch # {} /\ placed' = placed \cup Batch
  /\ earlier' = [e \in Entries |-> IF e \in Batch THEN earlier[e] \cap (placed \cup Batch)
                                   ELSE IF e \in stamped \ placed THEN earlier[e] \cup Batch
                                   ELSE earlier[e]]
  /\ UNCHANGED <<calls, stamped, ready, ahead, claims>>

Held(e) == earlier[e] \cap MayShare[e] # {}
Claimable == {e \in placed : (\A f \in earlier[e] : f.shard # e.shard) /\ ~Held(e)}

Claim(e) == e \in Claimable /\ Drop({e}) /\ claims' = claims + 1 /\ UNCHANGED calls

Cancel(e) == e \in placed /\ Drop({e}) /\ UNCHANGED <<calls, claims>>

Next ==
  \/ \E p \in Producers, e \in Entries : Write(p, e)
  \/ \E p \in Producers : Stamp(p)
  \/ \E p \in Producers : Commit(p)
  \/ \E p \in Producers : Rollback(p)
  \/ \E e \in Entries : Move(e)
  \/ Place
  \/ \E e \in Entries : Claim(e)
  \/ \E e \in Entries : Cancel(e)

-----------------------------------------------------------------------------
(* Guarantees *)

KeyOrder == \A e \in Claimable : ahead[e] = {}

Guarantees == KeyOrder

-----------------------------------------------------------------------------
(* The inductive invariant *)

StagesAreNested ==
  /\ placed \subseteq ready /\ ready \subseteq stamped /\ stamped \subseteq Live
  /\ \A p \in Producers :
       /\ calls[p] \cap ready = {} /\ (Committing(p) => calls[p] \subseteq stamped)
       /\ \A q \in Producers \ {p} : calls[p] \cap calls[q] = {}

AheadIsCommittedOrOwn ==
  /\ \A e \in ready : ahead[e] \subseteq OfKey(ready, e)
  /\ \A p \in Producers : \A e \in calls[p] : ahead[e] \subseteq OfKey(calls[p] \cup (IF Committing(p) THEN ready ELSE {}), e)
  /\ \A e \in Entries \ Live : ahead[e] = {}

AheadIsEarlier == \A e \in Entries : ahead[e] \subseteq earlier[e]

Invariant == TypeOK /\ StagesAreNested /\ AheadIsCommittedOrOwn /\ AheadIsEarlier
=============================================================================
