------------------------------- MODULE Sweeps -------------------------------
(***************************************************************************)
(* Leases that expire. A receipt covers a run of places and has a length of *)
(* its own. Heartbeats and the sweep write lease rows, and rescue reads     *)
(* only those. Each action is one statement, or one half of a statement     *)
(* that takes its snapshot and may then wait for a row.                     *)
(*                                                                          *)
(* One lane, whose entries are all there at the start. A rescued job's next *)
(* entry is another place, so it is not followed. Complete stands for every *)
(* outcome but rescue, in any transaction. Packs has the slots: the gate    *)
(* keeps their changes away from every statement here. A transaction's last *)
(* write and its commit are one step where others can only wait between.    *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Places,     \* 1..n
          Lengths,    \* of leases
          Limit,      \* each job's time limit
          LastClaim,  \* the time after which nothing is claimed
          Overlap     \* how many calls of Extend may be under way

VARIABLES
  now,
  receipts,   \* runs of places that were claimed, when, and for how long
  leases,     \* place -> the expiry in its committed row, or None
  mark,       \* sweeps: the last place whose receipt has been examined
  outcomes,   \* place -> whose outcomes have committed
  report,     \* place -> how far its worker's one Complete has come
  beats,      \* the calls of Extend that are under way
  upkeep,     \* the transaction that holds maintenance's lock
  promised    \* history: place -> the latest expiry that its worker was granted

worker == <<report, beats, promised>>
vars == <<now, receipts, leases, mark, outcomes, worker, upkeep>>

None == 0
LastDeadline == LastClaim + Limit + Max(Lengths)
Idle == [did |-> "nothing"]

TypeOK ==
  /\ now \in 0..LastDeadline /\ mark \in Places \cup {None}
  /\ receipts \subseteq [first : Places, last : Places, at : 0..LastClaim, length : Lengths]
  /\ \A p \in Places : /\ {leases[p], promised[p]} \subseteq 0..LastDeadline
                       /\ outcomes[p] \subseteq {"worker", "rescue"} /\ report[p] \in {"none", "inserted", "over"}
  /\ \A b \in beats : b.place \in Places /\ b.did \in {"read", "wrote"}
  /\ upkeep.did \in {"nothing", "found expired", "listed open", "listed due", "locked", "dropped"}

Init ==
  /\ now = 0 /\ receipts = {} /\ mark = None /\ beats = {} /\ upkeep = Idle
  /\ leases = [p \in Places |-> None] /\ outcomes = [p \in Places |-> {}] /\ report = [p \in Places |-> "none"]
  /\ promised = [p \in Places |-> None]

Run(r) == r.first..r.last
Expiry(r) == r.at + r.length
Cursor == Max({r.last : r \in receipts})
ReceiptOf(p) == CHOOSE r \in receipts : p \in Run(r)
Open == {p \in 1..Cursor : outcomes[p] = {}}

BeatHasRow(p) == \E b \in beats : b.place = p /\ b.did = "wrote"
RescueHasRow(p) == upkeep.did \in {"locked", "dropped"} /\ upkeep.place = p

Age == now < LastDeadline /\ now' = now + 1 /\ UNCHANGED <<receipts, leases, mark, outcomes, worker, upkeep>>

-----------------------------------------------------------------------------
(* Workers *)

\* Its statements are in Claims. Nothing here sees them before they commit, which they do in place order.
Claim(last, length) ==
  /\ last > Cursor /\ now <= LastClaim
  /\ receipts' = receipts \cup {[first |-> Cursor + 1, last |-> last, at |-> now, length |-> length]}
  /\ promised' = [p \in Places |-> IF p \in (Cursor + 1)..last THEN now + length ELSE promised[p]]
  /\ UNCHANGED <<now, leases, mark, outcomes, report, beats, upkeep>>

\* The deadline: one lease length after the job's time limit.
Renewed(r) == IF now < r.at + Limit THEN now + r.length ELSE Expiry(r) + Limit

\* Extend reads the clock, and its insert takes a snapshot. Calls that would gain nothing are left out.
FindOpen(p) ==
  /\ p \in Open /\ Cardinality(beats) < Overlap
  /\ Renewed(ReceiptOf(p)) > Max({promised[p]} \cup {b.until : b \in {c \in beats : c.place = p}})
  /\ beats' = beats \cup {[place |-> p, until |-> Renewed(ReceiptOf(p)), did |-> "read"]}
  /\ UNCHANGED <<now, receipts, leases, mark, outcomes, report, promised, upkeep>>

\* The insert waits for the row. If a rescue has deleted that, it writes one for an entry that has ended.
Extend == \E b \in beats :
  /\ b.did = "read" /\ ~BeatHasRow(b.place) /\ ~RescueHasRow(b.place)
  /\ beats' = (beats \ {b}) \cup {[b EXCEPT !.did = "wrote"]}
  /\ UNCHANGED <<now, receipts, leases, mark, outcomes, report, promised, upkeep>>

Merged(old, new) == Max({old, new})  \* a call that waited may come after a later one
StillHeld(p) == p \in Open

\* A later statement decides what the worker is told, and the row commits either way.
ConfirmLease == \E b \in beats :
  /\ b.did = "wrote" /\ beats' = beats \ {b}
  /\ leases' = [leases EXCEPT ![b.place] = Merged(@, b.until)]
  /\ promised' = IF StillHeld(b.place) THEN [promised EXCEPT ![b.place] = Max({@, b.until})] ELSE promised
  /\ UNCHANGED <<now, receipts, mark, outcomes, report, upkeep>>

Report(p, from, to) ==
  /\ report[p] = from /\ report' = [report EXCEPT ![p] = to]
  /\ UNCHANGED <<now, receipts, leases, mark, beats, promised, upkeep>>

\* The primary key sees what has committed, whatever the snapshot. The lease row is left for rescue to delete.
Complete(p) == p \in Open /\ Report(p, "none", "inserted") /\ UNCHANGED outcomes
Commit(p) == Report(p, "inserted", "over") /\ outcomes' = [outcomes EXCEPT ![p] = @ \cup {"worker"}]
Rollback(p) == Report(p, "inserted", "over") /\ UNCHANGED outcomes

-----------------------------------------------------------------------------
(* The sweep *)

Upkeep(from, to) == upkeep.did = from /\ upkeep' = to /\ UNCHANGED <<now, receipts, worker>>
ReadOnly == UNCHANGED <<leases, mark, outcomes>>

\* The mark will go to the last receipt that has expired.
FindExpired == LET expired == {r \in receipts : r.last > mark /\ Expiry(r) <= now} IN
  /\ expired # {} /\ ReadOnly
  /\ Upkeep("nothing", [did |-> "found expired", last |-> Max({r.last : r \in expired})])

\* So it passes those with longer leases too, and their entries get rows all the same.
Passed == {p \in Open : mark < p /\ p <= upkeep.last}

ListOpen ==
  /\ upkeep.did = "found expired" /\ ReadOnly
  /\ Upkeep("found expired", [did |-> "listed open", last |-> upkeep.last, places |-> Passed])

Swept(p) == IF leases[p] = None THEN Expiry(ReceiptOf(p)) ELSE leases[p]

\* Row by row would come to the same, since only rescue deletes one, and it needs the same lock.
Sweep ==
  /\ Upkeep("listed open", Idle) /\ \A p \in upkeep.places : ~BeatHasRow(p)
  /\ leases' = [p \in Places |-> IF p \in upkeep.places THEN Swept(p) ELSE leases[p]]
  /\ mark' = upkeep.last /\ UNCHANGED outcomes

\* A mark is not carried, so it goes with its slot and leaves an older one, or none.
Prune ==
  /\ beats = {} /\ Upkeep("nothing", Idle)
  /\ mark' \in {m \in {None} \cup {r.last : r \in receipts} : m < mark}
  /\ UNCHANGED <<leases, outcomes>>

-----------------------------------------------------------------------------
(* Rescue, of one row. A batch has these steps for each of its own. *)

IsDue(p, time) == leases[p] # None /\ leases[p] <= time

ListDue(p) == IsDue(p, now) /\ Upkeep("nothing", [did |-> "listed due", place |-> p, time |-> now]) /\ ReadOnly

StillDue == IsDue(upkeep.place, upkeep.time)

\* FOR UPDATE SKIP LOCKED, which reads the row's newest version.
LockDue ==
  /\ upkeep.did = "listed due" /\ ReadOnly
  /\ Upkeep("listed due", IF StillDue /\ ~BeatHasRow(upkeep.place) THEN [did |-> "locked", place |-> upkeep.place] ELSE Idle)

\* Deletes the row, and reads its entry in the same snapshot.
DropLease ==
  /\ upkeep.did = "locked" /\ UNCHANGED <<mark, outcomes>>
  /\ IF upkeep.place \in Open THEN Upkeep("locked", [upkeep EXCEPT !.did = "dropped"]) /\ UNCHANGED leases
     ELSE Upkeep("locked", Idle) /\ leases' = [leases EXCEPT ![upkeep.place] = None]

WinsKey(p) == p \in Open

RescueLease ==
  /\ Upkeep("dropped", Idle) /\ report[upkeep.place] # "inserted"
  /\ outcomes' = IF WinsKey(upkeep.place) THEN [outcomes EXCEPT ![upkeep.place] = @ \cup {"rescue"}] ELSE outcomes
  /\ leases' = [leases EXCEPT ![upkeep.place] = None] /\ UNCHANGED mark

\* It waits only briefly for an outcome that has not committed. The rollback brings the row back.
GiveWay == Upkeep("dropped", Idle) /\ report[upkeep.place] = "inserted" /\ ReadOnly

-----------------------------------------------------------------------------
Next ==
  \/ Age \/ \E p \in Places, length \in Lengths : Claim(p, length)
  \/ (\E p \in Places : FindOpen(p)) \/ Extend \/ ConfirmLease
  \/ \E p \in Places : Complete(p) \/ Commit(p) \/ Rollback(p)
  \/ FindExpired \/ ListOpen \/ Sweep \/ Prune
  \/ (\E p \in Places : ListDue(p)) \/ LockDue \/ DropLease \/ RescueLease \/ GiveWay

\* Time passes, transactions end, and upkeep comes to each of its tasks. No handler has to finish.
Fairness ==
  /\ WF_vars(Age \/ Extend \/ ConfirmLease \/ \E p \in Places : Commit(p) \/ Rollback(p))
  /\ WF_vars(ListOpen \/ Sweep \/ LockDue \/ DropLease \/ RescueLease \/ GiveWay)
  /\ SF_vars(FindExpired) /\ SF_vars(\E p \in Places : ListDue(p))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Guarantees *)

\* Rescue can find each attempt: it has a row, or a sweep will come to it.
NoLoss == \A p \in Open : leases[p] # None \/ p > mark

OneOutcome == \A p \in Places : Cardinality(outcomes[p]) <= 1

\* A lease lasts for as long as its worker was told.
NoEarlyRescue == \A p \in Places : "rescue" \in outcomes[p] => promised[p] <= now

\* Every attempt ends, even if its heartbeats never stop.
Drains == <>[](Open = {})
=============================================================================
