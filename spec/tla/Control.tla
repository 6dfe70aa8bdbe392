------------------------------ MODULE Control -------------------------------
(***************************************************************************)
(* One job that callers' transactions cancel, put off or edit, against a    *)
(* claim and a worker's outcome that are taken statement by statement.      *)
(* A caller keeps no lock that those wait for. It raises flags, lets the    *)
(* steps that may have missed them end, and leaves a change to be applied.  *)
(*                                                                          *)
(* "ready" is also unplaced and blocked, and "scheduled" is also waiting.   *)
(* Left out: other jobs, keys, fingerprints, time, and slots, since a       *)
(* change names its job by id wherever that is stored.                      *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Callers,      \* 1..n
          OldSnapshots  \* those at REPEATABLE READ or SERIALIZABLE

VARIABLES
  where,   \* the job's state, as it is stored
  args,    \* whose arguments are stored with it, or 0 for its own
  change,  \* the committed change that is yet to be applied, or None
  caller,  \* caller -> how far it has come, what it wants, and what its snapshot shows
  step,    \* the claim or the outcome that is under way
  history  \* what has committed, and whether a job started while it was held

vars == <<where, args, change, caller, step, history>>

None == [state |-> "none", args |-> 0]
Idle == [is |-> "idle", looked |-> {}, found |-> FALSE]
Wants == {"cancelled", "scheduled", "ready"}
Phases == {"idle", "begun", "flagged", "awaited", "holds row", "holds", "wrote row", "wrote", "ended"}

TypeOK ==
  /\ where \in Wants \cup {"running", "completed"} /\ args \in Callers \cup {0}
  /\ change \in {None} \cup [state : Wants, args : Callers \cup {0}]
  /\ \A c \in Callers : caller[c].at \in Phases /\ caller[c].wants \in Wants
  /\ step \in [is : {"idle", "claim", "outcome"}, looked : SUBSET {"flags", "rows"}, found : BOOLEAN]

Ended == [at |-> "ended", wants |-> "ready", saw |-> "ready", moved |-> FALSE, missed |-> FALSE]

Init ==
  /\ where \in {"scheduled", "ready"} /\ args = 0 /\ change = None /\ step = Idle
  /\ caller = [c \in Callers |-> [Ended EXCEPT !.at = "idle"]]
  /\ history = [cancelled |-> FALSE, newest |-> 0, startedHeld |-> FALSE]

At(c) == caller[c].at
Holding == {c \in Callers : At(c) \in {"holds row", "holds", "wrote row", "wrote"}}
Locking == Holding \cup {c \in Callers : At(c) \in {"flagged", "awaited"}}
Goes(c, to) == caller' = [caller EXCEPT ![c] = IF to = "ended" THEN Ended ELSE [@ EXCEPT !.at = to]]

HasOldSnapshot(c) == c \in OldSnapshots /\ At(c) \notin {"idle", "ended"}
\* The job has left its entry or its row, which a probe can tell. A claim leaves nothing to probe.
Moved(callers) == [c \in Callers |-> [callers[c] EXCEPT !.moved = HasOldSnapshot(c) /\ callers[c].at # "ended"]]
Sees(c) == IF c \in OldSnapshots THEN caller[c].saw ELSE where
TooOld(c) == caller[c].moved
Allows(c, state) == state \in {"scheduled", "ready"} \/ (state = "running" /\ caller[c].wants = "cancelled")

Begin(c, wants) ==
  /\ At(c) = "idle"
  /\ caller' = [caller EXCEPT ![c] = [@ EXCEPT !.at = "begun", !.wants = wants, !.saw = IF c \in OldSnapshots THEN where ELSE @]]
  /\ UNCHANGED <<where, args, change, step, history>>

\* A refusal and a serialization failure both end the caller, with nothing written.
HoldJob(c) ==
  /\ At(c) = "begun" /\ Locking = {}
  /\ Goes(c, IF change # None THEN (IF ~caller[c].missed /\ Allows(c, change.state) THEN "holds" ELSE "ended")
             ELSE IF Sees(c) # "scheduled" THEN "flagged"
             ELSE IF TooOld(c) THEN "ended" ELSE "holds row")
  /\ UNCHANGED <<where, args, change, step, history>>

QueueLockFree == step.is # "claim"

AwaitClaims(c) ==
  /\ At(c) = "flagged" /\ QueueLockFree /\ Goes(c, "awaited")
  /\ UNCHANGED <<where, args, change, step, history>>

\* It probes the entry's outcome, and so waits for one that has been written.
NoOutcomeUnderWay == step.is # "outcome"

ConfirmState(c) ==
  /\ At(c) = "awaited" /\ NoOutcomeUnderWay
  /\ Goes(c, IF TooOld(c) \/ ~Allows(c, Sees(c)) THEN "ended" ELSE IF Sees(c) = "scheduled" THEN "holds row" ELSE "holds")
  /\ UNCHANGED <<where, args, change, step, history>>

Change(c) ==
  /\ At(c) \in {"holds row", "holds"} /\ Goes(c, IF At(c) = "holds" THEN "wrote" ELSE "wrote row")
  /\ UNCHANGED <<where, args, change, step, history>>

\* Whatever does not cancel the job also gives it the caller's arguments.
Commit(c) ==
  LET wants == caller[c].wants
      others == [caller EXCEPT ![c] = Ended]
  IN /\ At(c) \in {"wrote row", "wrote"}
     /\ history' = IF wants = "cancelled" THEN [history EXCEPT !.cancelled = TRUE] ELSE [history EXCEPT !.newest = c]
     /\ IF At(c) = "wrote row"
        THEN where' = wants /\ args' = c /\ caller' = Moved(others) /\ UNCHANGED change
        ELSE /\ change' = [state |-> wants, args |-> c] /\ UNCHANGED <<where, args>>
             /\ caller' = [o \in Callers |-> [others[o] EXCEPT !.missed = o # c /\ HasOldSnapshot(o)]]
     /\ UNCHANGED step

Rollback(c) ==
  /\ c \in Locking /\ Goes(c, "ended")
  /\ UNCHANGED <<where, args, change, step, history>>

-----------------------------------------------------------------------------
LockQueue ==
  /\ step = Idle /\ where = "ready" /\ step' = [Idle EXCEPT !.is = "claim"]
  /\ UNCHANGED <<where, args, change, caller, history>>

WriteOutcome ==
  /\ step = Idle /\ where = "running" /\ step' = [Idle EXCEPT !.is = "outcome"]
  /\ UNCHANGED <<where, args, change, caller, history>>

Looks == <<"flags", "rows">>
Look(at, finds) ==
  /\ step # Idle /\ Cardinality(step.looked) < 2 /\ Looks[Cardinality(step.looked) + 1] = at
  /\ step' = [step EXCEPT !.looked = @ \cup {at}, !.found = @ \/ finds]
  /\ UNCHANGED <<where, args, change, caller, history>>

\* A caller that found a committed change raises no flag, since that row is seen anyway.
TryFlags == Look("flags", Locking # {} /\ change = None)
FindChange == Look("rows", change # None)

HasLooked(is) == step.is = is /\ step.looked = {"flags", "rows"}
TakesEdit == change.state = "ready" /\ Locking = {}

Claim ==
  /\ HasLooked("claim") /\ (step.found => TakesEdit)
  /\ where' = "running" /\ step' = Idle
  /\ history' = [history EXCEPT !.startedHeld = @ \/ Holding # {} \/ history.cancelled]
  /\ IF step.found THEN args' = change.args /\ change' = None /\ caller' = Moved(caller) ELSE UNCHANGED <<args, change, caller>>

Leaves(to) == where' = to /\ step' = Idle /\ caller' = Moved(caller) /\ UNCHANGED <<args, change, history>>

Aside == "scheduled"
SetAside == HasLooked("claim") /\ step.found /\ ~TakesEdit /\ Leaves(Aside)

Complete == HasLooked("outcome") /\ ~step.found /\ Leaves("completed")
Fail == HasLooked("outcome") /\ ~step.found /\ Leaves("scheduled")

Yield ==
  /\ HasLooked("outcome") /\ step.found /\ step' = Idle
  /\ UNCHANGED <<where, args, change, caller, history>>

\* These two do not look for changes. Promotion skips a row that is locked.
RescueLease == step = Idle /\ where = "running" /\ Leaves("ready")
Promote == where = "scheduled" /\ (\A c \in Callers : At(c) \notin {"holds row", "wrote row"}) /\ Leaves("ready")

ApplyChange ==
  /\ step = Idle /\ change # None /\ Locking = {}
  /\ where' = IF where = "completed" THEN where ELSE change.state
  /\ args' = IF where = "completed" THEN args ELSE change.args
  /\ change' = None /\ caller' = Moved(caller)
  /\ UNCHANGED <<step, history>>

Next ==
  \/ \E c \in Callers : HoldJob(c) \/ AwaitClaims(c) \/ ConfirmState(c) \/ Change(c) \/ Commit(c) \/ Rollback(c)
  \/ \E c \in Callers, wants \in Wants : Begin(c, wants)
  \/ LockQueue \/ WriteOutcome \/ TryFlags \/ FindChange \/ Claim \/ SetAside \/ Complete \/ Fail \/ Yield
  \/ RescueLease \/ Promote \/ ApplyChange

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
\* A job that a commit cancelled never completes, and no other completes without the newest edit.
OneOutcome == where = "completed" => ~history.cancelled /\ args = history.newest

\* A job does not start while a call that has returned holds it, nor once it is cancelled.
HeldBack == ~history.startedHeld

\* Only a commit cancels a job.
NoLoss == where = "cancelled" => history.cancelled
=============================================================================
