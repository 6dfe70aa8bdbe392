---------------------------- MODULE MCPlacement -----------------------------
(* Parts of Placement, which leave room for more jobs, and its faults. *)
EXTENDS Placement

Commits ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E t \in Txs : Stamp(t) \/ Commit(t)
  \/ Look \/ Place

\* Producers against placers.
CommitsNext == Commits \/ WindBack \/ \E t \in Txs : Rollback(t)
CommitsSpec == Init /\ [][CommitsNext]_vars /\ WF_vars(Look \/ Place \/ WindBack)

\* The same with prune, in place of rollbacks.
PruneNext == Commits \/ WindBack \/ \E s \in Slots : Prune(s)

\* The same with a copy.
CopyNext == Commits \/ \E x \in CopyXids : Restore(x)

\* The copy is made after two commits and one step of placing.
CopiedMidway == IF copied THEN Committed(1) /\ Committed(2) /\ Len(bookmarks) = 1 ELSE 3 \notin JobsOf(packs)

\* Everything that jobs with a transaction each can reach.
StraysNext == CopyNext \/ (\E t \in Txs : Rollback(t)) \/ \E s \in Slots : Adopt(s) \/ Prune(s)
StraysSpec == Init /\ [][StraysNext]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

TwoAtOnce == Cardinality(looks) < 2
Never == FALSE
AnySlot(s) == TRUE
Nothing == {}
DrawnAtCall(p) == p.job
BelowOldestXid == {a \in Visible(arrivals) : \A t \in Open : a.xid < xid[t]}
AboveByXid == {a \in Seen : a.stamp > Bookmark.high /\ \A b \in Seen : b.stamp <= Bookmark.high => b.xid < a.xid \/ a.xid \in Bookmark.open}
AllRows(rows) == rows
SameXid(a, b) == a.xid = b.xid
FirstLate == First(Late) \cup First(Above)
StampedInIdOrder == {Arrival(p, p.job, 0, 0) : p \in Visible(packs)}
NotRepaired(rows) == 0
\* A placer that wrote before its look may have so low an id.
XidBeforeLook(look) == look.xmax
=============================================================================
