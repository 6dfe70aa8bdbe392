----------------------------- MODULE MCKeyOrder -----------------------------
(* A part of KeyOrder, which leaves room for more widths, and its faults. *)
EXTENDS KeyOrder, TLC

\* Each job enters in one step.
MovesNext ==
  \/ \E w \in Widths : SetShards(w)
  \/ \E j \in Jobs, k \in Keys : Move(j, k)
  \/ Place \/ \E s \in Shards : Claim(s)
  \/ \E j \in Jobs : Cancel(j)

MovesSpec == Init /\ [][MovesNext]_vars /\ WF_vars(Place) /\ WF_vars(\E s \in Shards : Claim(s))

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

NeverHeld(i) == FALSE
HeldByAnyEntry(i) == \E h \in DOMAIN placed : MayShareKey(placed[h], placed[i])
HeldByLastWidth(i) == \E h \in 1..(i - 1) :
  MayShareKey(placed[h], placed[i]) /\ placed[h].width = Max({e.width : e \in Range(placed)} \ {placed[i].width})
StampOf(e) == CHOOSE n \in DOMAIN stamped : stamped[n] = e
HeldByLowerStamp(i) == \E h \in DOMAIN placed : StampOf(placed[h]) < StampOf(placed[i]) /\ MayShareKey(placed[h], placed[i])
OneShard == {SelectSeq(Arrived, LAMBDA e : e.shard = s) : s \in Shards}
SmallerWidth(m, n) == IF m < n THEN m ELSE n
LaneOrder(entries) == SortSeq(entries, LAMBDA e, f : e.shard < f.shard \/ (e.shard = f.shard /\ e.job < f.job))
\* The source queue has width 1.
KeepsSourceShard(j, k) == [Routed(j, k) EXCEPT !.shard = 0]
=============================================================================
