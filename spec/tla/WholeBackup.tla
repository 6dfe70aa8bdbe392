----------------------------- MODULE WholeBackup -----------------------------
(***************************************************************************)
(* Reclaiming slots beside a reader, such as a dump, that takes its         *)
(* snapshot some time before it locks and reads the ring. TRUNCATE hides a  *)
(* slot's rows even from that snapshot.                                     *)
(*                                                                          *)
(* Each job has its own pack, and a pack's rows move together. Places,      *)
(* claims and floors are left out (see SegmentedStorage). The reader reads  *)
(* all slots in one step, since its locks keep Prune away meanwhile.        *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs, Slots,
          Stale,  \* whether the slot that a producer read may have been rotated away
          Hidden  \* whether the reader is on a standby that sends no feedback

VARIABLES
  state,     \* job -> its state
  home,      \* job -> the slot that has its pack, or None
  current,   \* the slot that writers are sent to
  seals,     \* slot -> the jobs that it had when it was sealed, or {}
  listed,    \* the jobs that a step of carrying has chosen, under the survey lock
  reader,    \* how far the reader has come
  snapshot,  \* state, home and seals as the reader sees them
  unseen,    \* the slots whose seal is newer than the snapshot
  emptied    \* the slots that were truncated after the snapshot: in the copy they have no rows and no marker

vars == <<state, home, current, seals, listed, reader, snapshot, unseen, emptied>>
reading == <<reader, snapshot, unseen, emptied>>

None == Max(Slots) + 1
Now == [state |-> state, home |-> home, seals |-> seals]

TypeOK ==
  /\ state \in [Jobs -> {"absent", "open", "unfinished", "ended"}] /\ home \in [Jobs -> Slots \cup {None}]
  /\ current \in Slots /\ seals \in [Slots -> SUBSET Jobs] /\ unseen \cup emptied \subseteq Slots
  /\ listed \subseteq Jobs /\ reader \in {"idle", "has snapshot", "has copy", "restored", "refused"}

Init ==
  /\ state = [j \in Jobs |-> "absent"] /\ home = [j \in Jobs |-> None]
  /\ current = 0 /\ seals = [s \in Slots |-> {}] /\ listed = {}
  /\ reader = "idle" /\ snapshot = Now /\ unseen = {} /\ emptied = {}

InSlot(s) == {j \in Jobs : home[j] = s}
Having(s, x) == {j \in InSlot(s) : state[j] = x}

Write(j, s) ==
  /\ state[j] = "absent" /\ (Stale \/ s = current)
  /\ state' = [state EXCEPT ![j] = "open"] /\ home' = [home EXCEPT ![j] = s]
  /\ UNCHANGED <<current, seals, listed, reading>>

Advance(j, from, to) == state[j] = from /\ state' = [state EXCEPT ![j] = to] /\ UNCHANGED <<home, current, seals, listed, reading>>
Commit(j) == Advance(j, "open", "unfinished")
Complete(j) == Advance(j, "unfinished", "ended")

\* Rotate, Seal and Prune each hold it from their first read to their commit, so no seal or slot changes under them.
SurveyLockFree == listed = {}

Rotate(s) ==
  /\ SurveyLockFree /\ InSlot(current) # {} /\ s # current /\ seals[s] = {} /\ current' = s
  /\ UNCHANGED <<state, home, seals, listed, reading>>

Resting(s) == SurveyLockFree /\ s # current /\ seals[s] = {} /\ Having(s, "ended") # {}
MayCarry(s) == Resting(s)

ListKept(s) ==
  /\ MayCarry(s) /\ Having(s, "unfinished") # {} /\ listed' = Having(s, "unfinished")
  /\ UNCHANGED <<state, home, current, seals, reading>>

\* Only now is the gate closed, so a job may have ended since it was listed.
Carry ==
  /\ listed # {} /\ listed' = {}
  /\ home' = [j \in Jobs |-> IF j \in listed THEN current ELSE home[j]]
  /\ UNCHANGED <<state, current, seals, reading>>

NoProducerIn(s) == Having(s, "open") = {}

\* At its commit. It locks producers out before it reads, and a job that it found ended stays so.
Seal(s) ==
  /\ Resting(s) /\ Having(s, "unfinished") = {} /\ NoProducerIn(s)
  /\ seals' = [seals EXCEPT ![s] = Having(s, "ended")]
  /\ unseen' = IF reader = "has snapshot" THEN unseen \cup {s} ELSE unseen
  /\ UNCHANGED <<state, home, current, listed, reader, snapshot, emptied>>

\* Vacuum's rule.
AllSeeSeal(s) == Hidden \/ s \notin unseen
AsSealed(s) == InSlot(s) = seals[s]

\* A slot that has gained a pack only loses its seal. It looks for old snapshots before it takes its locks,
\* but one that is taken in between sees the seal, and so might as well have come before the look.
Prune(s) ==
  /\ SurveyLockFree /\ seals[s] # {} /\ AllSeeSeal(s) /\ Having(s, "open") = {}
  /\ seals' = [seals EXCEPT ![s] = {}]
  /\ home' = [j \in Jobs |-> IF AsSealed(s) /\ home[j] = s THEN None ELSE home[j]]
  /\ emptied' = IF AsSealed(s) /\ reader = "has snapshot" THEN emptied \cup {s} ELSE emptied
  /\ UNCHANGED <<state, current, listed, reader, snapshot, unseen>>

Snapshot ==
  /\ reader = "idle" /\ reader' = "has snapshot" /\ snapshot' = Now
  /\ UNCHANGED <<state, home, current, seals, listed, unseen, emptied>>

Read ==
  /\ reader = "has snapshot" /\ reader' = "has copy" /\ unseen' = {}
  /\ UNCHANGED <<state, home, current, seals, listed, snapshot, emptied>>

Torn == \E s \in emptied : snapshot.seals[s] = {}

\* The first use of the copy.
Restore ==
  /\ reader = "has copy" /\ reader' = IF Torn THEN "refused" ELSE "restored"
  /\ UNCHANGED <<state, home, current, seals, listed, snapshot, unseen, emptied>>

Next ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E j \in Jobs : Commit(j) \/ Complete(j)
  \/ \E s \in Slots : Rotate(s) \/ ListKept(s) \/ Seal(s) \/ Prune(s)
  \/ Carry \/ Snapshot \/ Read \/ Restore

\* Transactions and readers end, and upkeep does not lose every race. No job has to end.
Fairness ==
  /\ WF_vars(Read) /\ WF_vars(Carry) /\ \A j \in Jobs : WF_vars(Commit(j))
  /\ \A s \in Slots : SF_vars(Rotate(s)) /\ SF_vars(ListKept(s)) /\ SF_vars(Seal(s)) /\ SF_vars(Prune(s))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Guarantees *)

\* A copy has each job that was unfinished at its snapshot. Only one that the primary could not know of may refuse instead.
WholeBackup ==
  /\ reader = "restored" => \A j \in Jobs : snapshot.state[j] = "unfinished" => snapshot.home[j] \in Slots \ emptied
  /\ reader = "refused" => Hidden

\* A job that has ended is reclaimed in the end, whatever else is in its slot.
SafePrune == \A j \in Jobs : state[j] = "ended" ~> home[j] = None
=============================================================================
