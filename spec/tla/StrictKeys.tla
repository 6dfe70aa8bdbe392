----------------------------- MODULE StrictKeys -----------------------------
(***************************************************************************)
(* A strict queue: holders, parking, release, and turning strict on and off *)
(* with a backlog. A job may be retried, rescued and redriven without end.  *)
(*                                                                          *)
(* There is one ordinary lane, because KeyOrder shows that a key's jobs     *)
(* reach the heads of their lanes in order at any width. Fail also stands   *)
(* for a snooze and for a wait, and Cancel for a move to another queue. A   *)
(* job has its place as it enters.                                          *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,   \* 1..n, enqueued in that order
          Other,  \* the jobs that have key 2; the rest have key 1
          MoveOn  \* whether a dead job gives up its key

VARIABLES
  strict,
  state,     \* job -> its state
  lane,      \* the ready jobs of the ordinary lane
  released,  \* the ready jobs of the release lane
  holder,    \* key_holders: key -> job, or None
  line,      \* blocked_jobs, in the order they were parked
  releases,  \* key_releases: jobs that CompleteTx ended, and that still hold their keys
  parking,   \* the job that a claim, under the queue lock, has decided to park
  started,   \* history: the jobs that have been claimed
  bound      \* history: the jobs claimed under strict that are still under way

vars == <<strict, state, lane, released, holder, line, releases, parking, started, bound>>

None == 0
Key(j) == IF j \in Other THEN 2 ELSE 1
Keys == {Key(j) : j \in Jobs}

TypeOK ==
  /\ strict \in BOOLEAN
  /\ state \in [Jobs -> {"absent", "scheduled", "ready", "blocked", "running", "dead", "ended"}]
  /\ {lane, released, line} \subseteq Seq(Jobs)
  /\ holder \in [Keys -> Jobs \cup {None}] /\ parking \in Jobs \cup {None}
  /\ releases \cup started \cup bound \subseteq Jobs

Init ==
  /\ strict = TRUE /\ state = [j \in Jobs |-> "absent"]
  /\ lane = <<>> /\ released = <<>> /\ line = <<>>
  /\ holder = [k \in Keys |-> None] /\ releases = {} /\ parking = None
  /\ started = {} /\ bound = {}

Become(j, s) == state' = [state EXCEPT ![j] = s]
QueueLockFree == parking = None

Enter(j) ==
  /\ Become(j, "ready") /\ lane' = Append(lane, j)
  /\ UNCHANGED <<strict, released, holder, line, releases, parking, started, bound>>

Enqueue(j) == state[j] = "absent" /\ (\A k \in 1..(j - 1) : state[k] # "absent") /\ Enter(j)
Promote(j) == state[j] = "scheduled" /\ Enter(j)
RescueLease(j) == state[j] = "running" /\ Enter(j)
Redrive(j) == state[j] = "dead" /\ Enter(j)

-----------------------------------------------------------------------------
(* Claim *)

\* A line that was let go is older than the rest of its key. Otherwise either lane may go: see LaneChoice.
LineLetGo == \E j \in Range(released) : holder[Key(j)] # j
Heads == {Head(l) : l \in (IF LineLetGo THEN {released} ELSE {lane, released}) \ {<<>>}}
NoHolders == \A k \in Keys : holder[k] = None
Admitted(j) == IF strict THEN holder[Key(j)] \in {None, j} ELSE NoHolders
Leave(j) == lane' = Without(lane, j) /\ released' = Without(released, j)

\* At the snapshot that shows it the entry and the settings. Claims has the statements around that one. What takes no
\* queue lock meanwhile changes neither a lane's head nor a holder, and so might as well come after the commit.
Claim(j) ==
  /\ j \in Heads /\ parking = None /\ Admitted(j)
  /\ Leave(j) /\ Become(j, "running")
  /\ holder' = IF strict THEN [holder EXCEPT ![Key(j)] = j] ELSE holder
  /\ started' = started \cup {j}
  /\ bound' = IF strict THEN bound \cup {j} ELSE bound
  /\ UNCHANGED <<strict, line, releases, parking>>

\* A claim reads the key's holder, and only later writes the line.
FindHeld(j) ==
  /\ j \in Heads /\ parking = None /\ strict /\ ~Admitted(j)
  /\ parking' = j
  /\ UNCHANGED <<strict, state, lane, released, holder, line, releases, started, bound>>

\* The engine parks a run of entries, or a whole pack, under one hold of the lock: this, repeated.
Park(j) ==
  /\ parking = j /\ parking' = None
  /\ Leave(j) /\ Become(j, "blocked") /\ line' = Append(line, j)
  /\ UNCHANGED <<strict, holder, releases, started, bound>>

-----------------------------------------------------------------------------
(* Outcome and release *)

Follower(j) ==
  LET waiting == SelectSeq(line, LAMBDA f : Key(f) = Key(j)) IN IF waiting = <<>> THEN None ELSE Head(waiting)

\* Job j leaves its lane or line for state s. If it holds its key, its follower gets that.
\* Every statement that reads or writes a key runs under the queue lock. An outcome that is inserted
\* before the lock commits with them, and only a rival outcome can meet it sooner (see Sweeps).
HandOn(j, s) ==
  LET holds == holder[Key(j)] = j
      f == IF holds THEN Follower(j) ELSE None
  IN /\ QueueLockFree
     /\ holder' = IF holds THEN [holder EXCEPT ![Key(j)] = f] ELSE holder
     /\ state' = [x \in Jobs |-> IF x = j THEN s ELSE IF x = f THEN "ready" ELSE state[x]]
     /\ lane' = Without(lane, j) /\ line' = Without(Without(line, j), f)
     /\ released' = Without(released, j) \o IF f = None THEN <<>> ELSE <<f>>
     /\ UNCHANGED <<strict, parking, started>>

End(j, s) == HandOn(j, s) /\ bound' = bound \ {j} /\ UNCHANGED releases
KeepKey(j, s) == Become(j, s) /\ UNCHANGED <<strict, lane, released, holder, line, releases, parking, started, bound>>
Postpone(j) == KeepKey(j, "scheduled")

Complete(j) == state[j] = "running" /\ End(j, "ended")
Fail(j) == state[j] = "running" /\ Postpone(j)
FailPermanently(j) == state[j] = "running" /\ IF MoveOn THEN End(j, "dead") ELSE KeepKey(j, "dead")
Cancel(j) == state[j] \notin {"absent", "ended"} /\ End(j, "ended")
Discard(j) == state[j] = "dead" /\ End(j, "ended")

Owed(j) == IF holder[Key(j)] = j THEN {j} ELSE {}

\* In the caller's transaction, so with no queue lock. The outcome and the row become visible together. The engine
\* may write a row for a job that holds no key, which Release ignores.
CompleteTx(j) ==
  /\ state[j] = "running" /\ Become(j, "ended")
  /\ releases' = releases \cup Owed(j) /\ bound' = bound \ {j}
  /\ UNCHANGED <<strict, lane, released, holder, line, parking, started>>

\* KeyReleases has how it finds its rows.
Release(j) ==
  /\ j \in releases /\ releases' = releases \ {j}
  /\ HandOn(j, "ended") /\ UNCHANGED bound

\* It takes no lock, so a claim may go on to park a job after strict is off.
SetQueue ==
  /\ strict' = ~strict
  /\ UNCHANGED <<state, lane, released, holder, line, releases, parking, started, bound>>

\* If strict was off a moment ago, the tail of a key's line may still be in the release lane.
Tails == SelectSeq(released, LAMBDA j : holder[Key(j)] \notin {None, j})

\* The first claim after strict is turned off, at its last look at that setting.
DissolveLines ==
  /\ ~strict /\ ~NoHolders /\ parking = None
  /\ released' = SelectSeq(released, LAMBDA j : j \notin Range(Tails)) \o line \o Tails
  /\ line' = <<>>
  /\ state' = [j \in Jobs |-> IF state[j] = "blocked" THEN "ready" ELSE state[j]]
  /\ holder' = [k \in Keys |-> None] /\ releases' = {} /\ bound' = {}
  /\ UNCHANGED <<strict, lane, parking, started>>

Next ==
  \/ \E j \in Jobs : Enqueue(j) \/ Promote(j) \/ RescueLease(j) \/ Redrive(j)
  \/ \E j \in Jobs : Claim(j) \/ FindHeld(j) \/ Park(j)
  \/ \E j \in Jobs : Complete(j) \/ Fail(j) \/ FailPermanently(j) \/ Cancel(j) \/ Discard(j)
  \/ \E j \in Jobs : CompleteTx(j) \/ Release(j)
  \/ SetQueue \/ DissolveLines

-----------------------------------------------------------------------------
(* Guarantees *)

\* A key has one job under way at most.
StrictKeys == \A a, b \in bound : Key(a) = Key(b) => a = b

\* A key's jobs are first claimed in order, whether the queue is strict or not.
KeyOrder == \A b \in started : \A a \in 1..b : Key(a) = Key(b) => a \in started \/ state[a] = "ended"

\* A blocked job waits for a release that is still to come.
NoLoss == \A j \in Jobs : state[j] = "blocked" =>
  LET h == holder[Key(j)] IN j \in Range(line) /\ h # None /\ (state[h] = "ended" => h \in releases)

\* Claims and maintenance go on, and a job of key 2 that keeps starting completes.
\* Nothing is asked of key 1's handlers: they may hang or fail for ever.
Fairness ==
  /\ WF_vars(\E j \in Jobs : Park(j))
  /\ \A j \in Jobs : SF_vars(Claim(j) \/ FindHeld(j))
  /\ WF_vars(DissolveLines)
  /\ \A j \in Other : WF_vars(Promote(j) \/ Redrive(j)) /\ SF_vars(Complete(j)) /\ SF_vars(Release(j))

Spec == Init /\ [][Next]_vars /\ Fairness

\* A stuck key delays no other key.
NoStarvation == \A j \in Other : state[j] = "ready" ~> state[j] = "ended"
=============================================================================
