-------------------------------- MODULE Packs -------------------------------
(***************************************************************************)
(* Packs of several jobs, and receipts over runs of places that begin and   *)
(* end anywhere in them. A pack is carried whole though part of it has      *)
(* ended, which cuts its receipts, and may be parked whole, which leaves a  *)
(* gap inside one.                                                          *)
(*                                                                          *)
(* One lane, with no time and no keys. Complete stands for every outcome of *)
(* a claimed entry. Each action is a whole transaction: Carry and Prune     *)
(* close the gate to the others, and Claims, Sweeps and CompleteTx have     *)
(* what those can do to each other.                                         *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Packs,  \* 1..n, placed in that order
          Pairs,  \* those that have two jobs; the rest have one
          Slots

VARIABLES
  placed,    \* how many packs have been
  ranges,    \* the packs in the ring: their places, and their slot
  receipts,  \* runs of places in one slot. A token is the last place of the run that was claimed
  outcomes,  \* the places that have ended, each in a slot
  floor,     \* what prune left of the lane's end and of its cursor
  ready,     \* history: the places that no claim has passed
  running    \* history: the places whose workers have yet to report, and their tokens

vars == <<placed, ranges, receipts, outcomes, floor, ready, running>>

Places == 1..(Cardinality(Packs) + Cardinality(Pairs))

TypeOK ==
  /\ placed \in Packs \cup {0} /\ ready \subseteq Places /\ floor \in [end : Places \cup {0}, cursor : Places \cup {0}]
  /\ ranges \subseteq [first : Places, last : Places, slot : Slots]
  /\ receipts \subseteq [first : Places, last : Places, slot : Slots, size : Places, token : Places]
  /\ outcomes \subseteq [place : Places, slot : Slots] /\ running \subseteq [place : Places, token : Places]

Init ==
  /\ placed = 0 /\ ranges = {} /\ receipts = {} /\ outcomes = {} /\ floor = [end |-> 0, cursor |-> 0]
  /\ ready = {} /\ running = {}

Span(row) == row.first..row.last
Spans(rows) == UNION {Span(row) : row \in rows}
InSlot(rows, s) == {row \in rows : row.slot = s}
Reach(rows, least) == Max({row.last : row \in rows} \cup {least})
EndedIn(row) == {o.place : o \in InSlot(outcomes, row.slot)} \cap Span(row)
Receipt(places, s, token) ==
  [first |-> Least(places, LAMBDA p : p), last |-> Max(places), slot |-> s, size |-> Cardinality(places), token |-> token]

End == Reach(ranges, floor.end)
Cursor == Reach(receipts, floor.cursor)

Place(s) == LET r == [first |-> End + 1, last |-> End + IF placed + 1 \in Pairs THEN 2 ELSE 1, slot |-> s] IN
  /\ placed + 1 \in Packs /\ placed' = placed + 1
  /\ ranges' = ranges \cup {r} /\ ready' = ready \cup Span(r)
  /\ UNCHANGED <<receipts, outcomes, floor, running>>

-----------------------------------------------------------------------------
(* Claim and outcome *)

RunTo(last) == Spans(ranges) \cap (Cursor + 1)..last
IsRun(last, s) == last \in RunTo(last) /\ RunTo(last) \subseteq Spans(InSlot(ranges, s))

Claim(last, s) ==
  /\ IsRun(last, s) /\ ready' = ready \ RunTo(last)
  /\ receipts' = receipts \cup {Receipt(RunTo(last), s, last)}
  /\ running' = running \cup {[place |-> p, token |-> last] : p \in RunTo(last)}
  /\ UNCHANGED <<placed, ranges, outcomes, floor>>

\* The pack that has the last place stays, so that the lane's end and its cursor outlive the slot.
Whole(last) == {r \in ranges : Cursor < r.first /\ r.first < r.last /\ r.last < last}

\* A claim finds a run of followers. Whole packs leave the ring, and the other entries end.
Park(last, s) == LET single == RunTo(last) \ Spans(Whole(last)) IN
  /\ IsRun(last, s) /\ Whole(last) # {} /\ ready' = ready \ RunTo(last)
  /\ ranges' = ranges \ Whole(last)
  /\ outcomes' = outcomes \cup {[place |-> p, slot |-> s] : p \in single}
  /\ receipts' = receipts \cup {[Receipt(RunTo(last), s, last) EXCEPT !.size = Cardinality(single)]}
  /\ UNCHANGED <<placed, floor, running>>

ReceiptsOf(w) == {c \in receipts : w.place \in Span(c) /\ c.token = w.token}

\* The outcome goes to its receipt's slot.
Complete(p) == \E w \in running : \E c \in ReceiptsOf(w) :
  /\ w.place = p /\ running' = running \ {w}
  /\ outcomes' = outcomes \cup {[place |-> p, slot |-> c.slot]}
  /\ UNCHANGED <<placed, ranges, receipts, floor, ready>>

-----------------------------------------------------------------------------
(* Carry and prune *)

Kept(r) == EndedIn(r) # Span(r)

\* One receipt for each stretch of neighbouring ranges that are in one slot.
Cut(c, rs) ==
  LET within == {r \in rs : Span(r) \cap Span(c) # {}}
      Joined(a, b) == \A r \in within : r.first \in (a.first..b.first) \cup (b.first..a.first) => r.slot = a.slot
  IN {Receipt(Spans({b \in within : Joined(a, b)}) \cap Span(c), a.slot, c.token) : a \in within}

CarriedOutcomes(r, to) == {IF o.slot = r.slot /\ o.place \in Span(r) THEN [o EXCEPT !.slot = to] ELSE o : o \in outcomes}

\* Any pack, since one may end after it was listed, and a finished one is kept for a while.
Carry(to) == \E r \in ranges : LET taken == {c \in InSlot(receipts, r.slot) : Span(c) \cap Span(r) # {}} IN
  /\ to # r.slot
  /\ ranges' = (ranges \ {r}) \cup {[r EXCEPT !.slot = to]}
  /\ outcomes' = CarriedOutcomes(r, to)
  /\ receipts' = (receipts \ taken) \cup UNION {Cut(c, ranges') : c \in taken}
  /\ UNCHANGED <<placed, floor, ready, running>>

\* With its seal. SegmentedStorage has what may come between the two.
Prune(s) ==
  /\ InSlot(ranges, s) # {} /\ \A r \in InSlot(ranges, s) : ~Kept(r)
  /\ floor' = [end |-> Reach(InSlot(ranges, s), floor.end), cursor |-> Reach(InSlot(receipts, s), floor.cursor)]
  /\ ranges' = ranges \ InSlot(ranges, s) /\ receipts' = receipts \ InSlot(receipts, s)
  /\ outcomes' = outcomes \ InSlot(outcomes, s)
  /\ UNCHANGED <<placed, ready, running>>

Next ==
  \/ \E s \in Slots : Place(s) \/ Carry(s) \/ Prune(s)
  \/ \E p \in Places, s \in Slots : Claim(p, s) \/ Park(p, s)
  \/ \E p \in Places : Complete(p)

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* Guarantees *)

Unfinished == ready \cup {w.place : w \in running}
LooksOpen == UNION {Span(r) \ EndedIn(r) : r \in ranges}

\* A claim can reach what is ready. The sweep skips a receipt that has as many outcomes as its size, and so none that is running.
NoLoss ==
  /\ \A p \in ready : p > Cursor
  /\ \A w \in running : \E c \in ReceiptsOf(w) : c.size > Cardinality(EndedIn(c))

\* No entry is claimed again or looks open once it has ended. A worker and a rescue meet at one key: they write to one slot.
OneOutcome ==
  /\ RunTo(End) \subseteq ready /\ LooksOpen \subseteq Unfinished
  /\ \A w \in running : \A c \in ReceiptsOf(w), r \in ranges : w.place \in Span(r) => c.slot = r.slot

SafePrune == Unfinished \subseteq Spans(ranges)
=============================================================================
