----------------------------- MODULE CompleteTx -----------------------------
(***************************************************************************)
(* One attempt that is completed in the handler's own transaction, against  *)
(* a rescue, and against its rows being carried to another slot or pruned.  *)
(* The transaction's snapshot may be old, and then still shows the receipt  *)
(* where it was. The outcome's primary key holds only within a slot.        *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Slots, MaxMoves

VARIABLES
  slot,     \* where the entry and its receipt are, or None once they are removed
  outcome,  \* who wrote the committed outcome, which is in that slot
  moves,    \* how often they have been carried
  handler,  \* how far the handler's transaction has come
  snapshot, \* the value of moves when it took its snapshot
  seen,     \* where that snapshot shows the receipt
  found,    \* the slot in which it found its receipt, or None
  winners   \* history: whose outcome has committed

vars == <<slot, outcome, moves, handler, snapshot, seen, found, winners>>

None == Max(Slots) + 1

TypeOK ==
  /\ {slot, seen, found} \subseteq Slots \cup {None} /\ {moves, snapshot} \subseteq 0..MaxMoves
  /\ outcome \in {"none", "handler", "rescue"} /\ winners \subseteq {"handler", "rescue"}
  /\ handler \in {"idle", "begun", "found", "inserted", "committed", "lease lost"}

Init ==
  /\ slot = 0 /\ outcome = "none" /\ moves = 0
  /\ handler = "idle" /\ snapshot = 0 /\ seen = None /\ found = None /\ winners = {}

Begin ==
  /\ handler = "idle" /\ handler' = "begun" /\ snapshot' = moves /\ seen' = slot
  /\ UNCHANGED <<slot, outcome, moves, found, winners>>

\* A row that was deleted since the snapshot has an xmax.
CannotDecide == snapshot # moves

\* It raises 40001 and the handler begins again; or, with no receipt, the lease is lost.
\* Its reads follow the slot's lock, or all slots' if the receipt has moved, so no carry comes between them.
\* At READ COMMITTED they have new snapshots, which is Begin just before this.
FindReceipt ==
  /\ handler = "begun"
  /\ handler' = IF CannotDecide THEN "idle" ELSE IF slot = None THEN "lease lost" ELSE "found"
  /\ found' = IF handler' = "found" THEN seen ELSE None
  /\ UNCHANGED <<slot, outcome, moves, snapshot, seen, winners>>

\* The primary key sees every committed row, whatever the snapshot.
KeyTaken == found = slot /\ outcome # "none"

CompleteTx ==
  /\ handler = "found"
  /\ handler' = IF KeyTaken THEN "lease lost" ELSE "inserted"
  /\ UNCHANGED <<slot, outcome, moves, snapshot, seen, found, winners>>

Commit ==
  /\ handler = "inserted" /\ handler' = "committed"
  /\ outcome' = IF found = slot THEN "handler" ELSE outcome
  /\ winners' = winners \cup {"handler"}
  /\ UNCHANGED <<slot, moves, snapshot, seen, found>>

Rollback ==
  /\ handler \in {"begun", "found", "inserted"} /\ handler' = "idle" /\ found' = None
  /\ UNCHANGED <<slot, outcome, moves, snapshot, seen, winners>>

\* Skips an outcome that an open transaction has written. It holds the gate, so its slot stays; Sweeps has its statements.
RescueLease ==
  /\ slot # None /\ outcome = "none" /\ ~(handler = "inserted" /\ found = slot)
  /\ outcome' = "rescue" /\ winners' = winners \cup {"rescue"}
  /\ UNCHANGED <<slot, moves, handler, snapshot, seen, found>>

\* The slot is locked from before the receipt is read until the transaction ends.
SlotLocked == handler \in {"found", "inserted"} /\ found = slot

\* An ended entry may be carried too, with an unfinished one in its pack. All that moves does so under the slot's lock and the gate.
Carry(to) ==
  /\ slot # None /\ to # slot /\ moves < MaxMoves /\ ~SlotLocked
  /\ slot' = to /\ moves' = moves + 1
  /\ UNCHANGED <<outcome, handler, snapshot, seen, found, winners>>

\* With its seal, after which the outcome that it saw can only stay.
Prune ==
  /\ slot # None /\ outcome # "none" /\ ~SlotLocked /\ slot' = None
  /\ UNCHANGED <<outcome, moves, handler, snapshot, seen, found, winners>>

Next ==
  \/ Begin \/ FindReceipt \/ CompleteTx \/ Commit \/ Rollback
  \/ RescueLease \/ Prune \/ \E to \in Slots : Carry(to)

Spec == Init /\ [][Next]_vars

\* There is one winner, and only a real loser is told that it lost.
OneOutcome == Cardinality(winners) <= 1 /\ (handler = "lease lost" => winners = {"rescue"})
=============================================================================
