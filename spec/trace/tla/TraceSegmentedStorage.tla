----------------------- MODULE TraceSegmentedStorage ------------------------
(* Each event of a history of one lane, as an action of SegmentedStorage. *)
EXTENDS SegmentedStorage, Validation

RetriedInLog == {e.job : e \in {w \in Events : w.action = "Write" /\ w.maxAttempts = 2}}
LoggedRetried == RetriedInLog

Seqs(places) == {p[2] : p \in places}
EntryOf(e) == [job |-> e.job, seq |-> e.seq, slot |-> e.slot]
WorkerOf(e) == [job |-> e.job, seq |-> e.seq, attempt |-> e.attempt]
Stutter == UNCHANGED vars

\* A job that is ready again is in line for the place that it later got, if it got one.
Becomes(e) == state'[e.job] = e.state /\ (e.pack.seq # 0 => last + Len(arrived') = e.pack.seq)
Finishes(e) == EntryOf(e) \in Live /\ working \ working' = {WorkerOf(e)} /\ state'[e.job] = e.state
Carried(e) == {x \in entries : x.seq \in Seqs(e.places)}
Floor(e) == Max({p[2] : p \in e.floors})

Step(e) ==
  CASE e.action = "Write" -> Write(e.job, e.pack.slot)
    [] e.action = "Commit" -> Commit(e.job) /\ Becomes(e)
    [] e.action = "Rollback" -> Rollback(e.job)
    [] e.action = "Place" ->
         /\ IF e.more THEN PlaceFirst(Len(e.entries)) ELSE Place
         /\ entries' \ entries = {EntryOf(x) : x \in Range(e.entries)}
    [] e.action = "Claim" -> Claim /\ EntryOf(e) = LaneHead /\ working' \ working = {WorkerOf(e)}
    \* The engine's cursor also moves over ended entries. The spec's Claimable leaves them out.
    [] e.action = "StepOver" -> (\A x \in Claimable : x.seq > e.seq) /\ Stutter
    [] e.action = "Extend" -> e.written /\ WorkerOf(e) \in working /\ Holds(WorkerOf(e)) /\ Extend(e.job)
    [] e.action = "Complete" -> Complete(e.job) /\ Finishes(e)
    [] e.action = "Fail" -> Fail(e.job) /\ Finishes(e)
    [] e.action = "Wait" -> Wait(e.job) /\ Finishes(e)
    [] e.action = "LeaseLost" -> LeaseLost(e.job) /\ working \ working' = {WorkerOf(e)}
    [] e.action = "Promote" -> PromoteInto(e.job, e.pack.slot) /\ Becomes(e)
    [] e.action = "Cancel" -> Cancel(e.job) /\ LiveOf(e.job) = IF e.seq = 0 THEN {} ELSE {EntryOf(e)}
    [] e.action = "Sweep" -> Sweep(e.job) /\ Places(leases' \ leases) = {e.seq}
    [] e.action = "RescueLease" -> EntryOf(e) \in Live /\ RescueLeaseInto(e.job, e.pack.slot) /\ Becomes(e)
    [] e.action = "RescueCallback" -> RescueCallbackInto(e.job, e.pack.slot) /\ Becomes(e)
    [] e.action = "Rotate" -> AtRest(e.slot) /\ RotateTo(e.slot)
    [] e.action = "Carry" ->
         /\ Places(Carried(e)) = Seqs(e.places) /\ CarryTo(e.slot, e.toSlot, Carried(e))
         /\ receipts \cap Seqs(e.places) \subseteq Seqs(e.receipts) /\ outcomes \cap Seqs(e.places) = Seqs(e.outcomes)
    [] e.action = "Seal" ->
         /\ SealSlot(e.slot) /\ Places(InSlot(e.slot)) = Seqs(e.places)
         /\ floor' <= Floor(e) /\ \A x \in Claimable : x.seq > Floor(e)
    [] e.action = "Prune" -> Prune /\ listing \ listing' = {[slot |-> e.slot, seen |-> Seqs(e.places)]}
    [] e.action = "PruneBlocked" -> PruneBlocked /\ \E l \in listing \ listing' : l.slot = e.slot /\ ~NothingArrived(l)
    [] e.action = "Drained" -> (\A j \in Jobs : state[j] \in Ended \cup {"absent"}) /\ Stutter

InLine == {"Commit", "Promote", "RescueLease", "RescueCallback", "Place"}
OfRing == {"Carry", "Seal", "Prune", "PruneBlocked"}

Related(a, b) ==
  \/ a.job = b.job /\ a.job # 0
  \/ a.action \in InLine /\ b.action \in InLine
  \/ a.action = "Cancel" /\ b.action \in {"Claim", "StepOver"}
  \/ a.action \in OfRing

Rule(e) ==
  CASE e.action \in {"Write", "Rollback", "Drained"} -> "NoLoss: a job exists just when its enqueue committed, and ends"
    [] e.action = "Commit" ->
         "LaneFIFO: places go in the order of commits. The job got " \o ToString(e.pack.seq) \o ", not " \o ToString(last + Len(arrived) + 1)
    [] e.action = "Place" ->
         "LaneFIFO: a placer finds all that has committed, in order. After place " \o ToString(last) \o " come " \o ToString(arrived)
    [] e.action \in {"Claim", "StepOver"} ->
         "LaneFIFO: a claim takes the lane's head, which is " \o IF Claimable = {} THEN "nothing" ELSE ToString(LaneHead)
    [] e.action \in OfRing \cup {"Rotate"} ->
         "SafePrune: a slot loses only what has ended, or is carried with its receipts and outcomes. Live in it are "
           \o ToString(Live \cap InSlot(e.slot)) \o ", and unplaced " \o ToString(UnplacedIn(e.slot))
    [] OTHER -> "OneOutcome: an attempt is decided once, by whoever holds it. The job is " \o state[e.job]
                  \o ", with the live entries " \o ToString(LiveOf(e.job))

TraceInit == Init /\ Begin
TraceNext == \E i \in Choices(Related) : Step(Log[i]) /\ Take(i)
Reported == Progress(Rule)
=============================================================================
