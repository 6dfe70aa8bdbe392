------------------------------ MODULE KeyOrder ------------------------------
(***************************************************************************)
(* The width barrier. The width changes at any time and any number of times *)
(* while producers hold jobs that they routed by an older one, and claims   *)
(* take the lanes in any order.                                             *)
(*                                                                          *)
(* One queue and priority. A key is its own hash. Stamps and places are     *)
(* positions in two sequences. Placement has how a placer finds its packs.  *)
(* A rescued entry also stands for one with no key: the barrier ignores     *)
(* both.                                                                    *)
(*                                                                          *)
(* Next has the steps as the model takes them. EngineNext adds the freedom  *)
(* that the engine has. Where an action is several statements, "Atomic"     *)
(* says why no one can tell.                                                *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,       \* 1..n, written in that order
          Rescued,    \* the jobs whose first attempt may be rescued
          Producers,  \* 1..n
          Keys, Widths

VARIABLES
  width,
  state,    \* job -> its state
  calls,    \* producer -> the entries that its open transaction has written
  stamped,  \* the live, unclaimed entries, committed or not, by their transaction's last stamp
  placed,   \* those of them that have a place, in the order in which they got it
  running,  \* the claimed entries that may be rescued
  ahead     \* history: job -> the unclaimed jobs of its key that it must not overtake

vars == <<width, state, calls, stamped, placed, running, ahead>>

Shards == 0..(Max(Widths) - 1)
Entries == [job : Jobs, key : Keys, shard : Shards, width : Widths \cup {0}]

TypeOK ==
  /\ width \in Widths
  /\ state \in [Jobs -> {"unwritten", "open", "ready", "claimed", "gone"}]
  /\ calls \in [Producers -> Seq(Entries)] /\ stamped \in Seq(Entries) /\ Range(placed) \subseteq Range(stamped)
  /\ running \subseteq Entries /\ ahead \in [Jobs -> SUBSET Jobs]

Init ==
  /\ width = Least(Widths, LAMBDA w : w) /\ state = [j \in Jobs |-> "unwritten"]
  /\ calls = [p \in Producers |-> <<>>] /\ stamped = <<>> /\ placed = <<>>
  /\ running = {} /\ ahead = [j \in Jobs |-> {}]

IsNext(j) == state[j] = "unwritten" /\ \A k \in 1..(j - 1) : state[k] # "unwritten"
Routed(j, k) == [job |-> j, key |-> k, shard |-> k % width, width |-> width]
JobsOf(entries) == {e.job : e \in entries}
ReadyWith(k) == JobsOf({e \in Range(stamped) : e.key = k /\ state[e.job] = "ready"})
OpenIn(p) == JobsOf(Range(calls[p]))
Committing(p) == Range(calls[p]) \cap Range(stamped) # {}
Less(entries, js) == SelectSeq(entries, LAMBDA e : e.job \notin js)
Forget(js) == [j \in Jobs |-> IF j \in js THEN {} ELSE ahead[j] \ js]

SetShards(w) ==
  /\ w # width /\ width' = w
  /\ UNCHANGED <<state, calls, stamped, placed, running, ahead>>

\* One call in a producer's transaction. The width may change before the next.
\* Once the commit has begun, a call is stamped at once.
\* Atomic, where it reads the width: the pack records that width, and no one sees it before the commit.
Write(p, j, k) ==
  /\ IsNext(j)
  /\ calls' = [calls EXCEPT ![p] = Append(@, Routed(j, k))]
  /\ stamped' = IF Committing(p) THEN Less(stamped, OpenIn(p)) \o calls'[p] ELSE stamped
  /\ state' = [state EXCEPT ![j] = "open"]
  /\ ahead' = [ahead EXCEPT ![j] = UNION {{e.job} \cup ahead[e.job] : e \in {x \in Range(calls[p]) : x.key = k}}]
  /\ UNCHANGED <<width, placed, running>>

StampOrder(entries) == entries  \* that of the calls

\* The commit begins.
\* Atomic, at its last stamp: a placer keeps a transaction's packs together, there. Placement splits it.
Stamp(p) ==
  /\ calls[p] # <<>> /\ ~Committing(p)
  /\ stamped' = stamped \o StampOrder(calls[p])
  /\ ahead' = [j \in Jobs |-> ahead[j] \cup UNION {ReadyWith(e.key) : e \in {x \in Range(calls[p]) : x.job = j}}]
  /\ UNCHANGED <<width, state, calls, placed, running>>

Commit(p) ==
  /\ Committing(p) /\ calls' = [calls EXCEPT ![p] = <<>>]
  /\ state' = [j \in Jobs |-> IF j \in OpenIn(p) THEN "ready" ELSE state[j]]
  /\ UNCHANGED <<width, stamped, placed, running, ahead>>

Rollback(p) ==
  /\ Committing(p) /\ calls' = [calls EXCEPT ![p] = <<>>]
  /\ state' = [j \in Jobs |-> IF j \in OpenIn(p) THEN "gone" ELSE state[j]]
  /\ stamped' = Less(stamped, OpenIn(p))
  /\ ahead' = Forget(OpenIn(p))
  /\ UNCHANGED <<width, placed, running>>

Arrived == SelectSeq(stamped, LAMBDA e : state[e.job] # "open" /\ e \notin Range(placed))
Batches == {Arrived}  \* every shard's at once

\* A slow commit has a low stamp and a late place.
\* Atomic, at its look, which is one snapshot for all shards, under the queue's place lock.
PlaceBatch(batch) ==
  /\ batch # <<>> /\ placed' = placed \o batch
  /\ UNCHANGED <<width, state, calls, stamped, running, ahead>>

Place == \E batch \in Batches : PlaceBatch(batch)

\* A rescue's commit may be slow too, so that a look misses its entries.
PlaceBeforeRescues(js) == PlaceBatch(SelectSeq(Arrived, LAMBDA e : e.width # 0 \/ e.job \notin js))

Moved(j, k) == Routed(j, k)  \* by its hash, whatever shard it had

\* A job comes from another queue. One that falls due or is redriven enters the same way.
\* Not atomic: beside other steps it is Write, Stamp and Commit, with Braid as the producer.
Move(j, k) ==
  /\ IsNext(j)
  /\ stamped' = Append(stamped, Moved(j, k))
  /\ state' = [state EXCEPT ![j] = "ready"]
  /\ ahead' = [ahead EXCEPT ![j] = ReadyWith(k)]
  /\ UNCHANGED <<width, calls, placed, running>>

Gcd(m, n) == Max({d \in 1..m : m % d = 0 /\ n % d = 0})
Modulus(m, n) == Gcd(m, n)

\* The barrier cannot see keys, only whether two shards could share one.
MayShareKey(e, f) ==
  /\ e.width # 0 /\ f.width # 0 /\ e.width # f.width /\ e.shard # f.shard
  /\ e.shard % Modulus(e.width, f.width) = f.shard % Modulus(e.width, f.width)

\* By the order of places, so the entry that was placed first is never held.
Held(i) == \E h \in 1..(i - 1) : MayShareKey(placed[h], placed[i])

\* Atomic: the cursor and the barrier are read in one snapshot, under the lane's claim lock. What changes after
\* that can only free the entry: other shards' entries leave, and new ones are placed behind it.
Claim(s) == \E i \in DOMAIN placed : LET e == placed[i] IN
  /\ e.shard = s /\ (\A h \in 1..(i - 1) : placed[h].shard # s) /\ ~Held(i)
  /\ stamped' = Without(stamped, e) /\ placed' = Without(placed, e)
  /\ state' = [state EXCEPT ![e.job] = "claimed"]
  /\ running' = IF e.job \in Rescued /\ e.width # 0 THEN running \cup {e} ELSE running
  /\ ahead' = [j \in Jobs |-> ahead[j] \ {e.job}]
  /\ UNCHANGED <<width, calls>>

RescueLease(j) == \E e \in running :
  /\ e.job = j
  /\ stamped' = Append(stamped, [e EXCEPT !.width = 0])
  /\ running' = running \ {e}
  /\ UNCHANGED <<width, state, calls, placed, ahead>>

\* Of a job that has no place yet, the engine's is Place and then this.
\* Atomic: it holds the queue's lock against claims. A move to another queue leaves the same way.
Withdraw(j) ==
  /\ j \in JobsOf(Range(placed))
  /\ state' = [state EXCEPT ![j] = "gone"]
  /\ stamped' = Less(stamped, {j}) /\ placed' = Less(placed, {j})
  /\ ahead' = Forget({j})
  /\ UNCHANGED <<width, calls, running>>

Cancel(j) == state[j] = "ready" /\ Withdraw(j)

Next ==
  \/ \E w \in Widths : SetShards(w)
  \/ \E p \in Producers, j \in Jobs, k \in Keys : Write(p, j, k)
  \/ \E p \in Producers : Stamp(p) \/ Commit(p) \/ Rollback(p)
  \/ \E j \in Jobs, k \in Keys : Move(j, k)
  \/ Place \/ \E s \in Shards : Claim(s)
  \/ \E j \in Jobs : RescueLease(j) \/ Cancel(j)

EngineNext == Next \/ (\E js \in SUBSET Rescued : PlaceBeforeRescues(js)) \/ \E j \in Jobs : Withdraw(j)

\* Workers keep claiming. A transaction may stay open for ever.
Spec == Init /\ [][Next]_vars /\ WF_vars(Place) /\ WF_vars(\E s \in Shards : Claim(s))

-----------------------------------------------------------------------------
(* Guarantees *)

KeyOrder == \A j \in Jobs : state[j] = "claimed" => ahead[j] = {}

\* The barrier holds nothing for ever.
Drains == <>[](placed = <<>> /\ Arrived = <<>>)
=============================================================================
