------------------------- MODULE TraceShardedPrune --------------------------
(* Each event of a history of one queue's shards, as an action of ShardedPrune. *)
EXTENDS ShardedPrune, Validation

Is(x, e) == x.job = e.job /\ x.shard = e.shard /\ x.seq = e.seq /\ x.slot = e.slot
IsLive(e) == \E x \in Live : Is(x, e)
Stutter == UNCHANGED vars

\* The spec gives a job its place as it enters. That must be the one that it later got, if it got one.
Enters(e) == \E x \in ready' \ ready :
  /\ x.shard = e.pack.shard
  /\ e.pack.seq # 0 => x.seq = e.pack.seq /\ x.published = e.pack.order

Carried(e) == {x \in ready : Place(x) \in e.places}

Step(e) ==
  CASE e.action = "Write" -> e.pack.shard < width /\ Stutter
    [] e.action = "Commit" -> EnqueueInto(e.job, e.pack.shard, e.pack.slot) /\ Enters(e)
    [] e.action = "Rollback" -> state[e.job] = "absent" /\ Stutter
    [] e.action = "Place" -> (\A placed \in Range(e.entries) : IsLive(placed)) /\ Stutter
    [] e.action = "SetShards" -> SetShards /\ width' = e.width
    [] e.action = "Claim" -> \E x \in Heads : Is(x, e) /\ ClaimHead(x)
    [] e.action = "StepOver" -> (\A x \in Claimable(e.shard) : x.seq > e.seq) /\ Stutter
    [] e.action = "Complete" -> IsLive(e) /\ Complete(e.job)
    [] e.action = "LeaseLost" -> <<e.shard, e.seq>> \notin Places(Live) /\ Stutter
    [] e.action = "Cancel" -> IsLive(e) /\ Withdraw(e.job)
    [] e.action = "Sweep" -> <<e.shard, e.seq>> \in receipts \ done /\ Stutter
    [] e.action = "RescueLease" -> IsLive(e) /\ RescueLeaseInto(e.job, e.pack.slot) /\ Enters(e)
    [] e.action = "Rotate" -> AtRest(e.slot) /\ RotateTo(e.slot)
    [] e.action = "Carry" ->
         /\ Places(Carried(e)) = e.places /\ CarryTo(e.slot, e.toSlot, Carried(e))
         /\ receipts \cap e.places \subseteq e.receipts /\ done \cap e.places = e.outcomes
    [] e.action = "Seal" ->
         /\ SealSlot(e.slot) /\ Places(InSlot(e.slot)) = e.places
         /\ \A f \in e.floors : floor'[f[1]] <= f[2] /\ \A x \in Claimable(f[1]) : x.seq > f[2]
    [] e.action = "Prune" -> Prune /\ listing \ listing' = {[slot |-> e.slot, seen |-> e.places]}
    [] e.action = "PruneBlocked" -> PruneBlocked /\ \E l \in listing \ listing' : l.slot = e.slot
    [] e.action = "Drained" -> Unfinished = {} /\ Stutter

InLine == {"Commit", "RescueLease", "Place"}
OfRing == {"Carry", "Seal", "Prune", "PruneBlocked"}

Related(a, b) ==
  \/ a.job = b.job /\ a.job # 0
  \/ a.action \in InLine /\ b.action \in InLine
  \/ a.action = "Cancel" /\ b.action \in {"Claim", "StepOver"}
  \/ a.action = "SetShards" /\ b.action = "Write"
  \/ a.action \in OfRing

Rule(e) ==
  CASE e.action \in OfRing \cup {"Rotate"} ->
         "SafePrune: a slot loses only what has ended, or is carried with its receipts and outcomes. Live in it are "
           \o ToString(Places(Unended(e.slot)))
    [] e.action = "RescueLease" -> "RescueKeepsShard: a running job goes to the tail of its own shard. It has " \o ToString(LiveOf(e.job))
    [] e.action \in {"Write", "SetShards"} -> "routing: a job goes to a shard below the width, which is " \o ToString(width)
    [] e.action \in {"Commit", "Place", "Claim", "StepOver"} ->
         "LaneFIFO: each shard gives out its places, and is claimed, in order. The heads are " \o ToString(Places(Heads))
    [] e.action = "Drained" -> "Drains: unfinished are " \o ToString(Unfinished)
    [] OTHER -> "NoLoss: only a job's own end gives its entry an outcome. It has " \o ToString(LiveOf(e.job))

TraceInit == Init /\ Begin
TraceNext == \E i \in Choices(Related) : Step(Log[i]) /\ Take(i)
Reported == Progress(Rule)
=============================================================================
