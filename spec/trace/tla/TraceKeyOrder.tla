--------------------------- MODULE TraceKeyOrder ----------------------------
(* Each event of a history of keyed jobs, as an action of KeyOrder. A client is a producer. *)
EXTENDS KeyOrder, Validation

\* The spec writes jobs in the order of their numbers only to have fewer states.
Unwritten(j) == state[j] = "unwritten"

Stutter == UNCHANGED vars
Waiting == JobsOf(Range(placed))
Where(entries) == [i \in DOMAIN entries |-> <<entries[i].job, entries[i].shard>>]

Step(e) ==
  CASE e.action = "SetShards" -> SetShards(e.width)
    [] e.action = "Write" ->
         /\ Write(e.client, e.job, e.key)
         /\ Routed(e.job, e.key).shard = e.pack.shard /\ width = e.width
    \* After the first, Write has stamped it already.
    [] e.action = "Stamp" -> IF Committing(e.client) THEN Stutter ELSE Stamp(e.client)
    [] e.action = "Commit" -> Commit(e.client)
    [] e.action = "Rollback" -> Rollback(e.client)
    [] e.action = "Place" ->
         /\ PlaceBeforeRescues(Jobs \ JobsOf(Range(e.entries)))
         /\ Where(placed') = Where(placed) \o Where(e.entries)
    [] e.action = "Claim" -> Claim(e.shard) /\ Waiting \ JobsOf(Range(placed')) = {e.job}
    [] e.action = "RescueLease" ->
         /\ RescueLease(e.job)
         /\ stamped'[Len(stamped')].shard = e.pack.shard /\ e.width = 0
    \* The spec has no step for the end of a job that is not in a lane.
    [] e.action = "Cancel" -> IF e.job \in Waiting THEN Withdraw(e.job) ELSE e.job \notin JobsOf(Range(stamped)) /\ Stutter
    [] e.action = "Drained" -> stamped = <<>> /\ Stutter

Related(a, b) ==
  \/ a.job = b.job /\ a.job # 0
  \/ a.action \in {"Stamp", "RescueLease"} /\ b.action \in {"Stamp", "RescueLease"}
  \/ <<a.action, b.action>> \in {<<"SetShards", "Write">>, <<"Commit", "Place">>, <<"Cancel", "Claim">>}

Rule(e) ==
  CASE e.action = "Claim" ->
         "KeyOrder: a claim takes a shard's head, unless the barrier holds it. Placed before it are "
           \o ToString(SubSeq(placed, 1, Max({i \in DOMAIN placed : placed[i].job = e.job}) - 1))
    [] e.action \in {"Write", "SetShards"} -> "KeyOrder: a job goes to its key's shard at the queue's width, which is " \o ToString(width)
    [] e.action = "RescueLease" -> "KeyOrder: a rescued job keeps its shard, and neither holds nor is held"
    [] e.action = "Cancel" -> "KeyOrder: only an entry that has its place can be withdrawn"
    [] e.action = "Drained" -> "Drains: left are the jobs " \o ToString(JobsOf(Range(stamped)))
    [] OTHER -> "KeyOrder: all that has committed is placed together, in the order of stamps. That is " \o ToString(Where(Arrived))

TraceInit == Init /\ Begin
TraceNext == \E i \in Choices(Related) : Step(Log[i]) /\ Take(i)
Reported == Progress(Rule)
=============================================================================
