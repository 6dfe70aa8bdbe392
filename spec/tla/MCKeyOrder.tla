----------------------------- MODULE MCKeyOrder -----------------------------
(* Faults of KeyOrder. A broken config puts one in a definition's place. *)
EXTENDS KeyOrder, TLC

NeverHeld(i) == FALSE
HeldByAnyEntry(i) == \E h \in DOMAIN placed : MayShareKey(placed[h], placed[i])
StampOf(e) == CHOOSE n \in DOMAIN stamped : stamped[n] = e
HeldByLowerStamp(i) == \E h \in DOMAIN placed : StampOf(placed[h]) < StampOf(placed[i]) /\ MayShareKey(placed[h], placed[i])
OneShard == {SelectSeq(Arrived, LAMBDA e : e.shard = s) : s \in Shards}
SmallerWidth(m, n) == IF m < n THEN m ELSE n
LaneOrder(entries) == SortSeq(entries, LAMBDA e, f : e.shard < f.shard \/ (e.shard = f.shard /\ e.job < f.job))
\* The source queue has width 1.
KeepsSourceShard(j, k) == [Routed(j, k) EXCEPT !.shard = 0]
=============================================================================
