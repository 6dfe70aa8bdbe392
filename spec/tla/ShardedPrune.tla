---------------------------- MODULE ShardedPrune ----------------------------
(***************************************************************************)
(* The shards of one queue and priority. Each counts its own places, so two *)
(* can both hold lane_seq 1, in the same slot. The width is lowered while   *)
(* they have work.                                                          *)
(*                                                                          *)
(* A job has its place as it enters, and a lease is never renewed:          *)
(* SegmentedStorage has those steps, and says why each action is atomic.    *)
(* Jobs have no keys. A job is rescued once at most.                        *)
(*                                                                          *)
(* Next has the steps as the model takes them. EngineNext adds the freedom  *)
(* that the engine has, and keeps every guarantee but NoStarvation.         *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,     \* 1..n, enqueued in that order
          Rescued,  \* the jobs whose first attempt may be rescued
          Shards,   \* 0..n, the first width
          Slots     \* 0..n

VARIABLES
  width,
  state,     \* job -> its state
  home,      \* job -> the shard that it was enqueued to
  rescued,   \* the jobs that have been
  last,      \* shard -> the last place that it gave out
  clock,     \* counts the entries made
  ready,     \* ready_entries
  receipts,  \* places that were claimed; a place is <<shard, lane_seq>>
  done,      \* done_entries: places that have ended
  floor,     \* shard -> the cursor that prune left
  current,   \* the slot that writers are sent to
  listing    \* the slots that are sealed, each with the places that it had then

ring == <<floor, current, listing>>
vars == <<width, state, home, rescued, last, clock, ready, receipts, done, ring>>

NoListing == {}

TypeOK ==
  /\ width \in 1..Cardinality(Shards) /\ current \in Slots /\ rescued \subseteq Rescued
  /\ state \in [Jobs -> {"absent", "ready", "running", "completed", "cancelled"}]
  /\ home \in [Jobs -> Shards] /\ last \in [Shards -> 0..clock] /\ floor \in [Shards -> 0..clock]
  /\ ready \subseteq [job : Jobs, shard : Shards, seq : 1..clock, slot : Slots, published : 1..clock]
  /\ receipts \cup done \cup UNION {l.seen : l \in listing} \subseteq Shards \X (1..clock)

Init ==
  /\ width = Cardinality(Shards) /\ clock = 0 /\ rescued = {}
  /\ state = [j \in Jobs |-> "absent"] /\ home = [j \in Jobs |-> 0]
  /\ last = [s \in Shards |-> 0] /\ floor = [s \in Shards |-> 0]
  /\ ready = {} /\ receipts = {} /\ done = {} /\ current = 0 /\ listing = NoListing

Place(e) == <<e.shard, e.seq>>
Places(es) == {Place(e) : e \in es}
InSlot(s) == {e \in ready : e.slot = s}
Live == {e \in ready : Place(e) \notin done}
LiveOf(j) == {e \in Live : e.job = j}
Become(j, s) == state' = [state EXCEPT ![j] = s]

Enter(j, s, slot) ==
  /\ last' = [last EXCEPT ![s] = @ + 1] /\ clock' = clock + 1
  /\ ready' = ready \cup {[job |-> j, shard |-> s, seq |-> last'[s], slot |-> slot, published |-> clock']}
  /\ Become(j, "ready")

\* By its commit, the width and the slot that a producer read may both be stale.
EnqueueInto(j, s, slot) ==
  /\ state[j] = "absent" /\ Enter(j, s, slot)
  /\ home' = [home EXCEPT ![j] = s]
  /\ UNCHANGED <<width, rescued, receipts, done, ring>>

Enqueue(j, s) == (\A k \in 1..(j - 1) : state[k] # "absent") /\ s < width /\ EnqueueInto(j, s, current)

SetShards ==
  /\ width > 1 /\ width' = width - 1
  /\ UNCHANGED <<state, home, rescued, last, clock, ready, receipts, done, ring>>

Reached(s, places) == Max({p[2] : p \in {q \in places : q[1] = s}} \cup {floor[s]})
Claimable(s) == {e \in Live : e.shard = s /\ e.seq > Reached(s, receipts)}
ShardsSeen == Shards  \* not just those below the width
Heads == {Least(Claimable(s), LAMBDA e : e.seq) : s \in {t \in ShardsSeen : Claimable(t) # {}}}
Turn(e) == e.published

ClaimHead(e) ==
  /\ e \in Heads /\ receipts' = receipts \cup {Place(e)} /\ Become(e.job, "running")
  /\ UNCHANGED <<width, home, rescued, last, clock, ready, done, ring>>

\* A claim of one job, with no other beside it. The choice of a lane is not atomic with the taking: a claim
\* skips a lane that another has locked, and takes a whole run from the next. So it may take any head.
Claim == Heads # {} /\ ClaimHead(Least(Heads, Turn))

Complete(j) ==
  /\ state[j] = "running"
  /\ done' = done \cup Places(LiveOf(j)) /\ Become(j, "completed")
  /\ UNCHANGED <<width, home, rescued, last, clock, ready, receipts, ring>>

Lookup(j) == LiveOf(j)

Withdraw(j) ==
  /\ state[j] \in {"ready", "running"}
  /\ done' = done \cup Places(Lookup(j)) /\ Become(j, "cancelled")
  /\ UNCHANGED <<width, home, rescued, last, clock, ready, receipts, ring>>

Cancel(j) == state[j] = "ready" /\ Withdraw(j)

RescueShard(e) == e.shard  \* whatever the width is now

RescueLeaseInto(j, slot) == \E e \in LiveOf(j) :
  /\ state[j] = "running"
  /\ done' = done \cup {Place(e)} /\ rescued' = rescued \cup {j}
  /\ Enter(j, RescueShard(e), slot)
  /\ UNCHANGED <<width, home, receipts, ring>>

RescueLease(j) == j \in Rescued \ rescued /\ RescueLeaseInto(j, current)

AtRest(s) == s # current /\ \A l \in listing : l.slot # s

RotateTo(s) ==
  /\ s # current /\ current' = s
  /\ UNCHANGED <<width, state, home, rescued, last, clock, ready, receipts, done, floor, listing>>

Rotate(s) == InSlot(current) # {} /\ InSlot(s) = {} /\ RotateTo(s)

IsDone(e) == Place(e) \in done

Unended(s) == {e \in InSlot(s) : ~IsDone(e)}
Reclaimable(s) == listing = NoListing /\ s # current /\ Places(InSlot(s)) \cap done # {}

CarryTo(s, to, moved) ==
  /\ AtRest(s) /\ to # s /\ moved # {} /\ moved \subseteq InSlot(s)
  /\ ready' = (ready \ moved) \cup {[e EXCEPT !.slot = to] : e \in moved}
  /\ UNCHANGED <<width, state, home, rescued, last, clock, receipts, done, ring>>

Carry(s) == Reclaimable(s) /\ CarryTo(s, current, Unended(s))

SealSlot(s) ==
  /\ AtRest(s) /\ Unended(s) = {}
  /\ listing' = listing \cup {[slot |-> s, seen |-> Places(InSlot(s))]}
  /\ floor' = [t \in Shards |-> Reached(t, receipts \cap Places(InSlot(s)))]
  /\ UNCHANGED <<width, state, home, rescued, last, clock, ready, receipts, done, current>>

Seal(s) == Reclaimable(s) /\ SealSlot(s)

NothingArrived(l) == Places(InSlot(l.slot)) = l.seen

Prune == \E l \in listing :
  /\ NothingArrived(l)
  /\ ready' = ready \ InSlot(l.slot)
  /\ receipts' = receipts \cap Places(ready') /\ done' = done \cap Places(ready')
  /\ listing' = listing \ {l}
  /\ UNCHANGED <<width, state, home, rescued, last, clock, floor, current>>

PruneBlocked == \E l \in listing :
  /\ ~NothingArrived(l) /\ listing' = listing \ {l}
  /\ UNCHANGED <<width, state, home, rescued, last, clock, ready, receipts, done, floor, current>>

Next ==
  \/ \E j \in Jobs, s \in Shards : Enqueue(j, s)
  \/ SetShards \/ Claim
  \/ \E j \in Jobs : Complete(j) \/ Cancel(j) \/ RescueLease(j)
  \/ (\E s \in Slots : Rotate(s) \/ Carry(s) \/ Seal(s)) \/ Prune

EngineNext ==
  \/ Next \/ PruneBlocked
  \/ \E e \in Heads : ClaimHead(e)
  \/ \E j \in Jobs : Withdraw(j) \/ \E slot \in Slots, s \in Shards : EnqueueInto(j, s, slot)
  \/ \E j \in Rescued \ rescued, slot \in Slots : RescueLeaseInto(j, slot)
  \/ \E s \in Slots : RotateTo(s) \/ SealSlot(s) \/ \E to \in Slots, moved \in SUBSET InSlot(s) : CarryTo(s, to, moved)

\* Workers keep claiming, and handlers finish.
Fairness == WF_vars(Claim) /\ WF_vars(\E j \in Jobs : Complete(j))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Guarantees *)

Unfinished == {j \in Jobs : state[j] \in {"ready", "running"}}

\* A job that has not ended keeps its entry.
SafePrune == \A j \in Unfinished : \E e \in ready : e.job = j

\* Only a job's own end gives its entry an outcome.
NoLoss == \A j \in Unfinished : LiveOf(j) # {}

\* No entry is overtaken by a younger one. LaneChoice has the endless case.
NoStarvation == \A e, f \in ready :
  (e \in Live /\ Place(e) \notin receipts /\ Place(f) \in receipts) => f.published < e.published

RescueKeepsShard == \A e \in ready : e.shard = home[e.job]

\* Lowering the width strands nothing.
Drains == <>[](Unfinished = {})
=============================================================================
