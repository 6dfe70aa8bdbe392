------------------------ MODULE MCKeyOrderInBarrier -------------------------
(* What Barrier's variables stand for in KeyOrder. *)
EXTENDS MCKeyOrder

AllEntries == {[job |-> j, key |-> k, shard |-> k % w, width |-> w] : j \in Jobs, k \in Keys, w \in Widths}
Sharing == [e \in AllEntries |-> {f \in AllEntries : MayShareKey(f, e)}]
NotRescued(entries) == {e \in Range(entries) : e.width # 0}
Live == NotRescued(stamped) \cup UNION {Range(calls[p]) : p \in Producers}
Before(entries, e) == NotRescued(SubSeq(entries, 1, Max({i \in DOMAIN entries : entries[i] = e}) - 1))
Earlier(e) ==
  IF e \in Range(stamped) THEN Before(placed \o SelectSeq(stamped, LAMBDA f : f \notin Range(placed)), e)
  ELSE UNION {Before(calls[p], e) : p \in Producers}

B == INSTANCE Barrier WITH
  Entries <- AllEntries,
  MayShare <- Sharing,
  calls <- [p \in Producers |-> Range(calls[p])],
  stamped <- NotRescued(stamped),
  ready <- {e \in NotRescued(stamped) : state[e.job] = "ready"},
  placed <- NotRescued(placed),
  earlier <- [e \in AllEntries |-> Earlier(e)],
  ahead <- [e \in AllEntries |-> IF e \in Live THEN {f \in Live : f.job \in ahead[e.job]} ELSE {}],
  claims <- Cardinality({j \in Jobs : state[j] = "claimed"})

\* TLC does not check an instance's assumptions.
ASSUME B!SeesEveryKey

Refines == B!Init /\ [][B!Next]_B!vars
=============================================================================
