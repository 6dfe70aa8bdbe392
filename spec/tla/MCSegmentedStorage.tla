------------------------- MODULE MCSegmentedStorage -------------------------
(* Parts of SegmentedStorage, which leave room for more jobs, and its faults. *)
EXTENDS SegmentedStorage

\* Producers against prune.
RingNext ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E j \in Jobs : Commit(j) \/ Rollback(j) \/ Complete(j)
  \/ Place \/ Claim \/ (\E s \in Slots : Rotate(s) \/ Carry(s) \/ Seal(s)) \/ Prune \/ PruneBlocked

\* Jobs commit in turn, and none is claimed until the second is cancelled and pruned.
GapNext ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E j \in Jobs : Commit(j)
  \/ Place \/ Claim \/ Cancel(2) \/ (\E s \in Slots : Rotate(s) \/ Carry(s) \/ Seal(s)) \/ Prune
InTurn == Cardinality(open) <= 1 /\ (receipts # {} => \A e \in entries : e.job # 2)

\* Everything but rotation and prune.
LaneNext ==
  \/ \E j \in Jobs : Write(j, 0) \/ Commit(j) \/ Rollback(j)
  \/ Place \/ Claim
  \/ \E j \in Jobs : Extend(j) \/ Complete(j) \/ Fail(j) \/ Wait(j) \/ LeaseLost(j) \/ Promote(j) \/ Cancel(j)
  \/ \E j \in Jobs : Sweep(j) \/ RescueLease(j) \/ RescueCallback(j)

LaneSpec == Init /\ [][LaneNext]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

Unchecked(l) == TRUE
CursorBeforeLastClaim == Max((receipts \ {Max(receipts)}) \cup {floor})
CursorOneTooFar == IF receipts = {} THEN floor ELSE Max(receipts \cup {floor}) + 1
OnlyNextPlace == {e \in Live : e.seq > Cursor /\ (Cursor + 1)..e.seq \subseteq Places(entries)}
ReceiptOnly(w) == w.seq \in receipts
OutcomeOnly(w) == w.seq \notin outcomes
ReceiptsNotCarried(s) == receipts \ Places(InSlot(s) \ Done(s))
NeverSweep(j) == FALSE
=============================================================================
