----------------------------- MODULE Schedules ------------------------------
(***************************************************************************)
(* One schedule, fired by workers while callers set, pause and resume it in *)
(* their own transactions. Each takes the row's lock, and reads the clock   *)
(* in another statement. What it writes is seen when it commits. The clock  *)
(* may be set back. Deleting is left out: what is made again under the same *)
(* name is another schedule. So are jobs that fail, which are a Rollback.   *)
(***************************************************************************)
EXTENDS Common

CONSTANTS
  Workers, Callers,
  Times,  \* 0..n
  Crons   \* each is the set of its ticks

Never == Max(Times) + 1
Clients == Workers \cup Callers

VARIABLES
  now,
  row,    \* timetable, as committed; next is Never while it is paused
  tx,     \* client -> its step, the row as it has it, the time that it read and the tick that it enqueued
  fired,  \* history: tick -> how many jobs have committed for it
  start,  \* history: the time at which the last new cron or resume had the lock
  stale   \* history: whether a job was for a tick that was early, paused, from before start, or not the cron's

vars == <<now, row, tx, fired, start, stale>>

Rows == [cron : Crons, paused : BOOLEAN, next : Times \cup {Never}, last : Times]
Idle == [at |-> "idle"]

TypeOK ==
  /\ now \in Times /\ row \in Rows /\ fired \in [Times -> Nat] /\ start \in Times /\ stale \in BOOLEAN
  /\ \A c \in Clients : tx[c].at \in {"idle", "locked", "written"}

After(cron, t) == Least({x \in cron : x > t} \cup {Never}, LAMBDA x : x)

Init ==
  /\ now = 0 /\ tx = [c \in Clients |-> Idle] /\ fired = [t \in Times |-> 0] /\ start = 0 /\ stale = FALSE
  /\ row \in {[cron |-> cron, paused |-> FALSE, next |-> After(cron, 0), last |-> 0] : cron \in Crons}

SetClock == now' \in Times \ {now} /\ UNCHANGED <<row, tx, fired, start, stale>>

Free == \A c \in Clients : tx[c] = Idle
Lock(c) == tx' = [tx EXCEPT ![c] = [at |-> "locked", row |-> row, read |-> now, tick |-> Never, start |-> start]]

\* A worker skips a row that is locked, and looks again at one that has changed since its snapshot.
MayFire == Free
LockTick(w) == tx[w] = Idle /\ MayFire /\ row.next <= now /\ Lock(w) /\ UNCHANGED <<now, row, fired, start, stale>>

\* It goes by the time that it read before the lock.
Fire(w) ==
  /\ tx[w].at = "locked"
  /\ LET r == tx[w].row
         tick == Max({r.next} \cup {x \in r.cron : x <= tx[w].read})
     IN tx' = [tx EXCEPT ![w].at = "written", ![w].tick = tick, ![w].row.last = tick, ![w].row.next = After(r.cron, tick)]
  /\ UNCHANGED <<now, row, fired, start, stale>>

\* A caller waits for the lock.
LockSchedule(c) == Free /\ Lock(c) /\ UNCHANGED <<now, row, fired, start, stale>>

Since(r) == Max({now, r.last})
Restarted(r) == [r EXCEPT !.next = IF r.paused THEN Never ELSE After(r.cron, Since(r))]

Write(c, r, restarts) ==
  /\ tx' = [tx EXCEPT ![c].at = "written", ![c].row = IF restarts THEN Restarted(r) ELSE r,
                      ![c].start = IF r.cron # row.cron \/ (row.paused /\ ~r.paused) THEN now ELSE @]
  /\ UNCHANGED <<now, row, fired, start, stale>>

Changes(old, new) == old # new
SetSchedule(c, cron) == tx[c].at = "locked" /\ Write(c, [tx[c].row EXCEPT !.cron = cron], Changes(tx[c].row.cron, cron))
PauseSchedule(c) == tx[c].at = "locked" /\ Write(c, [tx[c].row EXCEPT !.paused = TRUE, !.next = Never], FALSE)
ResumeSchedule(c) == tx[c].at = "locked" /\ Write(c, [tx[c].row EXCEPT !.paused = FALSE], tx[c].row.paused)

Commit(c) ==
  /\ tx[c].at = "written" /\ row' = tx[c].row /\ start' = tx[c].start /\ tx' = [tx EXCEPT ![c] = Idle]
  /\ LET tick == tx[c].tick IN
       IF tick = Never THEN UNCHANGED <<fired, stale>>
       ELSE /\ fired' = [fired EXCEPT ![tick] = @ + 1]
            /\ stale' = (stale \/ tick > tx[c].read \/ row.paused \/ tick <= start \/ tick \notin row.cron)
  /\ UNCHANGED now

Rollback(c) == tx[c] # Idle /\ tx' = [tx EXCEPT ![c] = Idle] /\ UNCHANGED <<now, row, fired, start, stale>>

Next ==
  \/ SetClock
  \/ \E w \in Workers : LockTick(w) \/ Fire(w)
  \/ \E c \in Callers : LockSchedule(c) \/ PauseSchedule(c) \/ ResumeSchedule(c) \/ \E cron \in Crons : SetSchedule(c, cron)
  \/ \E c \in Clients : Commit(c) \/ Rollback(c)

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* Guarantees *)

\* No tick has two jobs, and none has one unless the schedule as it then stood had that tick.
TickOnce == ~stale /\ \A t \in Times : fired[t] <= 1

\* A tick that is owed stays owed: only a new cron or a pause drops it, and only a later tick's job stands for it.
NoLoss == row.paused \/ \A t \in row.cron : t > Max({row.last, start}) => row.next <= t
=============================================================================
