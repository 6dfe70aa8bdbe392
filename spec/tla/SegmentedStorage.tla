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
(*                                                                          *)
(* Next has the steps as the model takes them. EngineNext adds the freedom  *)
(* that the engine has. A step of the engine that names several jobs is a   *)
(* run of actions. Where an action is several statements, "Atomic" says why *)
(* no one can tell.                                                         *)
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
  listing,   \* the slots that are sealed, each with the places that it had then
  working,   \* the attempts that workers believe are theirs
  committed  \* history: the ready jobs, in the order of their commits

producing == <<producer, open>>
ring == <<floor, current, listing>>
vars == <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, ring, working, committed>>

Ended == {"completed", "cancelled", "dead"}
NoListing == {}

TypeOK ==
  /\ producer \in [Jobs -> {"idle", "open", "committed", "rolled back"}]
  /\ state \in [Jobs -> {"absent", "scheduled", "ready", "running", "waiting"} \cup Ended]
  /\ attempt \in [Jobs -> 0..2]
  /\ open \cup Range(arrived) \subseteq [job : Jobs, slot : Slots] /\ committed \in Seq(Jobs)
  /\ entries \subseteq [job : Jobs, seq : 1..last, slot : Slots]
  /\ receipts \cup outcomes \subseteq 1..last
  /\ leases \subseteq [seq : 1..last, by : {"heartbeat", "deadline"}]
  /\ working \subseteq [job : Jobs, seq : 1..last, attempt : 1..2]
  /\ floor \in 0..last /\ current \in Slots /\ listing \subseteq [slot : Slots, seen : SUBSET (1..last)]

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

\* Atomic: the stamp is drawn before the commit shows, but a placer sees only those that show.
\* It is as if this happened at the stamp, or just after the last look that missed it.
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
\* Atomic: it is inside the gate, so no prune comes between. A rotation may, so s need not be current.
Enter(j, s) == Arrive([job |-> j, slot |-> s])

\* Atomic, at its look: the place lock is held from before that until the commit. Placement splits it.
PlaceFirst(n) ==
  /\ n \in DOMAIN arrived /\ arrived' = SubSeq(arrived, n + 1, Len(arrived))
  /\ entries' = entries \cup {[job |-> arrived[i].job, seq |-> last + i, slot |-> arrived[i].slot] : i \in 1..n}
  /\ last' = last + n
  /\ UNCHANGED <<producing, state, attempt, receipts, outcomes, leases, ring, working, committed>>

\* A conjunction, even of one, is what makes TLC name a step by the outer definition.
Place == /\ PlaceFirst(Len(arrived))

-----------------------------------------------------------------------------
(* Claim and outcome *)

Cursor == Max(receipts \cup {floor})

\* Steps over gaps and cancelled entries.
Claimable == {e \in Live : e.seq > Cursor}
LaneHead == Least(Claimable, LAMBDA e : e.seq)

\* Atomic: from before it reads the cursor until it commits, the lane's claim lock keeps out other claims,
\* the queue's lock Cancel, and the gate Carry and Prune. Place only adds to the tail. Claims has the settings.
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
\* Atomic, at its second statement, which gives the answer. A row that the first wrote for an entry
\* that has ended since is ignored. Sweeps splits it against rescue.
Extend(j) == \E w \in working :
  /\ w.job = j /\ Holds(w)
  /\ leases' = {l \in leases : l.seq # w.seq}
       \cup {[seq |-> w.seq, by |-> IF w.seq \in Places(leases) THEN "deadline" ELSE "heartbeat"]}
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, ring, working, committed>>

\* Atomic: one statement finds the receipt and inserts the outcome, and the gate keeps the receipt in its slot.
\* A rival waits on the outcome's key, and the later statements act only on what was won.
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

\* Atomic: the job's row in deferred_jobs is locked first.
PromoteInto(j, s) ==
  /\ state[j] = "scheduled" /\ Enter(j, s)
  /\ UNCHANGED <<producing, last, attempt, entries, receipts, outcomes, leases, ring, working>>

Promote(j) == /\ PromoteInto(j, current)

\* Of a job that has no place yet, the engine's is Place and then this.
\* Atomic: it finds the job with no lock, but the one statement that ends it tests that state again,
\* under the queue's lock if a claim could change it. If the job has moved on, it begins anew.
Cancel(j) ==
  /\ state[j] \notin {"absent", "completed", "cancelled"} /\ Unplaced(j) = {}
  /\ Become(j, "cancelled")
  /\ outcomes' = outcomes \cup Places(LiveOf(j))
  /\ leases' = {l \in leases : l.seq \notin outcomes'}
  /\ committed' = Without(committed, j)
  /\ UNCHANGED <<producing, arrived, last, attempt, entries, receipts, ring, working>>

-----------------------------------------------------------------------------
(* Rescue *)

\* Atomic, at the snapshot of its insert: the row's key decides against Extend, and a row for an entry
\* that has ended since is ignored. Sweeps has the marks.
Sweep(j) == \E e \in LiveOf(j) :
  /\ e.seq \in receipts \ Places(leases)
  /\ leases' = leases \cup {[seq |-> e.seq, by |-> "heartbeat"]}
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, ring, working, committed>>

Reenter(j, s) ==
  IF LastAttempt(j) THEN Become(j, "dead") /\ UNCHANGED <<arrived, committed>> ELSE Enter(j, s)

\* The heartbeat stopped or the deadline passed. The worker is not told.
\* Atomic: it locks the lease's row against Extend, and goes on only if it wins the outcome's key.
RescueLeaseInto(j, s) == \E e \in LiveOf(j) :
  /\ e.seq \in Places(leases)
  /\ Decide(e.seq) /\ Reenter(j, s)
  /\ UNCHANGED <<producing, last, attempt, entries, receipts, ring, working>>

RescueLease(j) == /\ RescueLeaseInto(j, current)

\* Atomic: the job's row in deferred_jobs is locked first. Callbacks has the race with an answer.
RescueCallbackInto(j, s) ==
  /\ state[j] = "waiting" /\ Reenter(j, s)
  /\ UNCHANGED <<producing, last, attempt, entries, receipts, outcomes, leases, ring, working>>

RescueCallback(j) == /\ RescueCallbackInto(j, current)

-----------------------------------------------------------------------------
(* Rotation and prune. The survey lock lets only one of these run at a time. *)

\* The engine picks the smallest slot, but nothing depends on that.
\* Atomic: its one write is a setval. It goes by the size of files, which rolled back packs fill too.
RotateTo(s) ==
  /\ s # current /\ current' = s
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, floor, listing, working, committed>>

Rotate(s) == InSlot(current) \cup UnplacedIn(current) # {} /\ RotateTo(s)

Done(s) == {e \in InSlot(s) : e.seq \in outcomes}
Reclaimable(s) == listing = NoListing /\ s # current /\ Done(s) # {}
ReceiptsKept(s) == receipts
AtRest(s) == s # current /\ \A l \in listing : l.slot # s

\* Any entries, ended or not, move to any slot, with their receipts and outcomes.
\* Atomic: it chooses them early, but any choice will do, and it moves them with the gate closed.
CarryTo(s, to, moved) ==
  /\ AtRest(s) /\ to # s /\ moved # {} /\ moved \subseteq InSlot(s)
  /\ entries' = {IF e \in moved THEN [e EXCEPT !.slot = to] ELSE e : e \in entries}
  /\ receipts' = ReceiptsKept(s)
  /\ UNCHANGED <<producing, arrived, last, state, attempt, outcomes, leases, ring, working, committed>>

\* What is unfinished moves to the current slot.
Carry(s) == Reclaimable(s) /\ CarryTo(s, current, InSlot(s) \ Done(s))

\* Anything may happen between this and Prune.
\* Atomic: its lock on the slot's packs keeps writers out, and a pack never loses its place or its outcomes.
SealSlot(s) ==
  /\ AtRest(s) /\ Done(s) = InSlot(s) /\ UnplacedIn(s) = {}
  /\ listing' = listing \cup {[slot |-> s, seen |-> Places(InSlot(s))]}
  /\ floor' = Max({floor} \cup (receipts \cap Places(InSlot(s))))
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, current, working, committed>>

Seal(s) == Reclaimable(s) /\ SealSlot(s)

Resting(l) == l.slot # current /\ \A e \in open : e.slot # l.slot  \* so NOWAIT succeeds
NothingArrived(l) == Places(InSlot(l.slot)) = l.seen /\ UnplacedIn(l.slot) = {}

\* Atomic: it takes that lock again before it counts the packs, and truncates with the gate closed.
Prune == \E l \in listing :
  /\ Resting(l) /\ NothingArrived(l)
  /\ entries' = entries \ InSlot(l.slot)
  /\ arrived' = SelectSeq(arrived, LAMBDA pack : pack.slot # l.slot)
  /\ receipts' = receipts \cap Places(entries') /\ outcomes' = outcomes \cap Places(entries')
  /\ listing' = listing \ {l}
  /\ UNCHANGED <<producing, last, state, attempt, leases, floor, current, working, committed>>

\* Where the engine only gives way to a lock or a snapshot, it keeps the seal and takes no step.
PruneBlocked == \E l \in listing :
  /\ ~(Resting(l) /\ NothingArrived(l))
  /\ listing' = listing \ {l}
  /\ UNCHANGED <<producing, arrived, last, state, attempt, entries, receipts, outcomes, leases, floor, current, working, committed>>

-----------------------------------------------------------------------------
Next ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E j \in Jobs : Commit(j) \/ Rollback(j)
  \/ Place \/ Claim
  \/ \E j \in Jobs : Extend(j) \/ Complete(j) \/ Fail(j) \/ Wait(j) \/ LeaseLost(j) \/ Promote(j) \/ Cancel(j)
  \/ \E j \in Jobs : Sweep(j) \/ RescueLease(j) \/ RescueCallback(j)
  \/ (\E s \in Slots : Rotate(s) \/ Carry(s) \/ Seal(s)) \/ Prune \/ PruneBlocked

EngineNext ==
  \/ Next
  \/ \E n \in Jobs : PlaceFirst(n)
  \/ \E j \in Jobs, s \in Slots : PromoteInto(j, s) \/ RescueLeaseInto(j, s) \/ RescueCallbackInto(j, s)
  \/ \E s \in Slots : RotateTo(s) \/ SealSlot(s) \/ \E to \in Slots, moved \in SUBSET InSlot(s) : CarryTo(s, to, moved)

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
