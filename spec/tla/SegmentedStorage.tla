-------------------------- MODULE SegmentedStorage --------------------------
(***************************************************************************)
(* One lane's whole life: enqueue, claim, leases, the three rescues, retry, *)
(* cancellation, death, rotation and prune.                                 *)
(*                                                                          *)
(* Each job has its own producer and its own pack. Time is left out: any    *)
(* receipt, lease or wait may expire at any moment. So are stamps and how   *)
(* a placer finds its packs (see Placement), shards (ShardedPrune), keys    *)
(* (KeyOrder, StrictKeys), answers to callbacks (Callbacks), a completion   *)
(* in the caller's transaction (CompleteTx) and snapshots (WholeBackup).    *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,     \* 1..n, written in that order
          Retried,  \* the jobs that have two attempts; the others have one
          Workers,  \* how many
          Slots,    \* 0..n
          Stale     \* whether the slot that a producer read may have been rotated away

VARIABLES
  producer,  \* job -> how far its enqueue has come
  open,      \* the packs of open transactions
  arrived,   \* the committed packs that have no place yet, in stamp order
  last,      \* the last place that was given out
  state,     \* job -> its state
  attempt,   \* job -> attempts started
  entries,   \* the packs that have a place
  receipts,  \* places that were claimed; each is in its entry's slot
  outcomes,  \* places that have ended; each is in its entry's slot
  leases,    \* attempts that outlived their receipt, and what will expire them
  floor,     \* the cursor that prune left
  current,   \* the slot that writers are sent to
  listing,   \* the slot that is sealed, and the places that it had then
  working,   \* the attempts that workers believe are theirs
  committed  \* history: the ready jobs, in the order of their commits

producing == <<producer, open>>
ring == <<floor, current, listing>>
vars == <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, ring, working, committed>>

Ended == {"completed", "cancelled", "dead"}
NoListing == [slot |-> 0, seen |-> {}]

TypeOK ==
  /\ producer \in [Jobs -> {"idle", "open", "committed", "rolled back"}]
  /\ state \in [Jobs -> {"absent", "scheduled", "ready", "running", "waiting"} \cup Ended]
  /\ attempt \in [Jobs -> 0..2]
  /\ open \cup Range(arrived) \subseteq [job : Jobs, slot : Slots] /\ committed \in Seq(Jobs)
  /\ entries \subseteq [job : Jobs, seq : 1..last, slot : Slots]
  /\ receipts \cup outcomes \subseteq 1..last
  /\ leases \subseteq [seq : 1..last, by : {"heartbeat", "deadline"}]
  /\ working \subseteq [job : Jobs, seq : 1..last, attempt : 1..2]
  /\ floor \in 0..last /\ current \in Slots /\ listing.seen \subseteq 1..last

Init ==
  /\ producer = [j \in Jobs |-> "idle"] /\ open = {} /\ arrived = <<>> /\ last = 0
  /\ state = [j \in Jobs |-> "absent"] /\ attempt = [j \in Jobs |-> 0]
  /\ entries = {} /\ receipts = {} /\ outcomes = {} /\ leases = {}
  /\ floor = 0 /\ current = 0 /\ listing = NoListing
  /\ working = {} /\ committed = <<>>

Places(es) == {e.seq : e \in es}
InSlot(s) == {e \in entries : e.slot = s}
Live == {e \in entries : e.seq \notin outcomes}
LiveOf(j) == {e \in Live : e.job = j}
Unplaced(j) == {pack \in Range(arrived) : pack.job = j}
UnplacedIn(s) == {pack \in Range(arrived) : pack.slot = s}
Become(j, s) == state' = [state EXCEPT ![j] = s]
LastAttempt(j) == attempt[j] >= IF j \in Retried THEN 2 ELSE 1

-----------------------------------------------------------------------------
(* Enqueue *)

Write(j, s) ==
  /\ producer[j] = "idle" /\ \A k \in 1..(j - 1) : producer[k] # "idle"
  /\ Stale \/ s = current
  /\ producer' = [producer EXCEPT ![j] = "open"]
  /\ open' = open \cup {[job |-> j, slot |-> s]}
  /\ UNCHANGED <<arrived, last, state, attempt, entries, receipts, outcomes, leases, ring, working, committed>>

Arrive(pack) ==
  /\ arrived' = Append(arrived, pack)
  /\ committed' = Append(committed, pack.job)
  /\ Become(pack.job, "ready")

Commit(j) == \E pack \in open :
  /\ pack.job = j /\ Arrive(pack)
  /\ producer' = [producer EXCEPT ![j] = "committed"]
  /\ open' = open \ {pack}
  /\ UNCHANGED <<last, attempt, entries, receipts, outcomes, leases, ring, working>>

Rollback(j) == \E pack \in open :
  /\ pack.job = j
  /\ producer' = [producer EXCEPT ![j] = "rolled back"]
  /\ open' = open \ {pack}
  /\ UNCHANGED <<arrived, last, state, attempt, entries, receipts, outcomes, leases, ring, working, committed>>

\* Write and Commit at once, in one of Braid's own transactions.
Enter(j) == Arrive([job |-> j, slot |-> current])

Place ==
  /\ arrived # <<>> /\ arrived' = <<>>
  /\ entries' = entries \cup {[job |-> arrived[i].job, seq |-> last + i, slot |-> arrived[i].slot] : i \in DOMAIN arrived}
  /\ last' = last + Len(arrived)
  /\ UNCHANGED <<producing, state, attempt, receipts, outcomes, leases, ring, working, committed>>

-----------------------------------------------------------------------------
(* Claim and outcome *)

Cursor == Max(receipts \cup {floor})

\* Steps over gaps and cancelled entries.
Claimable == {e \in Live : e.seq > Cursor}
LaneHead == Least(Claimable, LAMBDA e : e.seq)

Claim ==
  /\ Claimable # {} /\ Cardinality(working) < Workers
  /\ LET e == LaneHead IN
     /\ receipts' = receipts \cup {e.seq}
     /\ attempt' = [attempt EXCEPT ![e.job] = @ + 1]
     /\ working' = working \cup {[job |-> e.job, seq |-> e.seq, attempt |-> attempt'[e.job]]}
     /\ committed' = Without(committed, e.job)
     /\ Become(e.job, "running")
  /\ UNCHANGED <<producing, arrived, last, entries, outcomes, leases, ring>>

\* The fence: the receipt is still there, and the outcome's key is free.
Holds(w) == w.seq \in receipts /\ w.seq \notin outcomes

Decide(seq) ==
  /\ outcomes' = outcomes \cup {seq}
  /\ leases' = {l \in leases : l.seq # seq}

\* The first renewal writes a lease row. Later ones reach the deadline.
Extend(j) == \E w \in working :
  /\ w.job = j /\ Holds(w)
  /\ leases' = {l \in leases : l.seq # w.seq}
       \cup {[seq |-> w.seq, by |-> IF w.seq \in Places(leases) THEN "deadline" ELSE "heartbeat"]}
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, ring, working, committed>>

Finish(j, next) == \E w \in working :
  /\ w.job = j /\ Holds(w)
  /\ Decide(w.seq) /\ Become(j, next)
  /\ working' = working \ {w}
  /\ UNCHANGED <<producing, arrived, last, attempt, entries, receipts, ring, committed>>

Complete(j) == attempt[j] > 0 /\ Finish(j, "completed")
Fail(j) == attempt[j] > 0 /\ Finish(j, IF LastAttempt(j) THEN "dead" ELSE "scheduled")
Wait(j) == attempt[j] > 0 /\ Finish(j, "waiting")

\* A worker returns after a rescue or a cancellation, and is refused.
LeaseLost(j) == \E w \in working :
  /\ w.job = j /\ ~Holds(w)
  /\ working' = working \ {w}
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, ring, committed>>

Promote(j) ==
  /\ state[j] = "scheduled" /\ Enter(j)
  /\ UNCHANGED <<producing, last, attempt, entries, receipts, outcomes, leases, ring, working>>

\* Of a job that has no place yet, the engine's is Place and then this.
Cancel(j) ==
  /\ state[j] \notin {"absent", "completed", "cancelled"} /\ Unplaced(j) = {}
  /\ Become(j, "cancelled")
  /\ outcomes' = outcomes \cup Places(LiveOf(j))
  /\ leases' = {l \in leases : l.seq \notin outcomes'}
  /\ committed' = Without(committed, j)
  /\ UNCHANGED <<producing, arrived, last, attempt, entries, receipts, ring, working>>

-----------------------------------------------------------------------------
(* Rescue *)

Sweep(j) == \E e \in LiveOf(j) :
  /\ e.seq \in receipts \ Places(leases)
  /\ leases' = leases \cup {[seq |-> e.seq, by |-> "heartbeat"]}
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, ring, working, committed>>

Reenter(j) ==
  IF LastAttempt(j) THEN Become(j, "dead") /\ UNCHANGED <<arrived, committed>> ELSE Enter(j)

\* The heartbeat stopped or the deadline passed. The worker is not told.
RescueLease(j) == \E e \in LiveOf(j) :
  /\ e.seq \in Places(leases)
  /\ Decide(e.seq) /\ Reenter(j)
  /\ UNCHANGED <<producing, last, attempt, entries, receipts, ring, working>>

RescueCallback(j) ==
  /\ state[j] = "waiting" /\ Reenter(j)
  /\ UNCHANGED <<producing, last, attempt, entries, receipts, outcomes, leases, ring, working>>

-----------------------------------------------------------------------------
(* Rotation and prune *)

\* The engine picks the smallest slot, but nothing depends on that.
Rotate(s) ==
  /\ s # current /\ InSlot(current) \cup UnplacedIn(current) # {} /\ current' = s
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, floor, listing, working, committed>>

Done(s) == {e \in InSlot(s) : e.seq \in outcomes}
Reclaimable(s) == listing = NoListing /\ s # current /\ Done(s) # {}
ReceiptsKept(s) == receipts

\* What is unfinished moves to the current slot, with its receipts.
Carry(s) ==
  /\ Reclaimable(s) /\ Done(s) # InSlot(s)
  /\ entries' = {IF e \in InSlot(s) \ Done(s) THEN [e EXCEPT !.slot = current] ELSE e : e \in entries}
  /\ receipts' = ReceiptsKept(s)
  /\ UNCHANGED <<producing, arrived, last, state, attempt, outcomes, leases, ring, working, committed>>

\* Anything may happen between this and Prune.
Seal(s) ==
  /\ Reclaimable(s) /\ Done(s) = InSlot(s) /\ UnplacedIn(s) = {}
  /\ listing' = [slot |-> s, seen |-> Places(InSlot(s))]
  /\ floor' = Max({floor} \cup (receipts \cap Places(InSlot(s))))
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, current, working, committed>>

Resting == listing.slot # current /\ \A e \in open : e.slot # listing.slot  \* so NOWAIT succeeds
NothingArrived == Places(InSlot(listing.slot)) = listing.seen /\ UnplacedIn(listing.slot) = {}

Prune ==
  /\ listing # NoListing /\ Resting /\ NothingArrived
  /\ entries' = entries \ InSlot(listing.slot)
  /\ arrived' = SelectSeq(arrived, LAMBDA pack : pack.slot # listing.slot)
  /\ receipts' = receipts \cap Places(entries') /\ outcomes' = outcomes \cap Places(entries')
  /\ listing' = NoListing
  /\ UNCHANGED <<producing, last, state, attempt, leases, floor, current, working, committed>>

PruneBlocked ==
  /\ listing # NoListing /\ ~(Resting /\ NothingArrived)
  /\ listing' = NoListing
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, floor, current, working, committed>>

-----------------------------------------------------------------------------
Next ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E j \in Jobs : Commit(j) \/ Rollback(j)
  \/ Place \/ Claim
  \/ \E j \in Jobs : Extend(j) \/ Complete(j) \/ Fail(j) \/ Wait(j) \/ LeaseLost(j) \/ Promote(j) \/ Cancel(j)
  \/ \E j \in Jobs : Sweep(j) \/ RescueLease(j) \/ RescueCallback(j)
  \/ (\E s \in Slots : Rotate(s) \/ Carry(s) \/ Seal(s)) \/ Prune \/ PruneBlocked

\* Maintenance runs and free workers claim. No transaction has to end, and no handler to finish.
Fairness ==
  /\ WF_vars(Place) /\ WF_vars(Claim)
  /\ WF_vars(\E j \in Jobs : LeaseLost(j))
  /\ WF_vars(\E j \in Jobs : Promote(j) \/ Sweep(j) \/ RescueLease(j) \/ RescueCallback(j))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Guarantees *)

\* A job exists just when its enqueue committed, and a claim can reach it while it is ready.
NoLoss == \A j \in Jobs :
  /\ state[j] # "absent" <=> producer[j] = "committed"
  /\ state[j] = "ready" => Unplaced(j) # {} \/ \E e \in Claimable : e.job = j

\* The next claim takes the entry whose enqueue committed first.
LaneFIFO == committed # <<>> =>
  IF Claimable # {} THEN LaneHead.job = Head(committed) ELSE arrived # <<>> /\ arrived[1].job = Head(committed)

\* One worker at most can decide a job, and nothing outlives the decision.
OneOutcome == \A j \in Jobs :
  /\ Cardinality({w \in working : w.job = j /\ w.seq \in receipts \ outcomes}) <= 1
  /\ Cardinality(LiveOf(j)) + Cardinality(Unplaced(j)) <= IF state[j] \in {"ready", "running"} THEN 1 ELSE 0

\* A job in the lane keeps its pack, and a running one its receipt.
SafePrune == \A j \in Jobs :
  /\ state[j] = "ready" => LiveOf(j) # {} \/ Unplaced(j) # {}
  /\ state[j] = "running" => Places(LiveOf(j)) \cap receipts # {}

\* Every job that exists ends.
Drains == <>[](\A j \in Jobs : state[j] \in Ended \cup {"absent"})
=============================================================================
