---------------------------- MODULE KeyReleases -----------------------------
(***************************************************************************)
(* How Release finds the rows that CompleteTx has left, without reading     *)
(* those that it has applied. StrictKeys assumes that it finds them all.    *)
(*                                                                          *)
(* Each job is completed by a transaction of its own.                       *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,
          MaxXid  \* a copy's ids go on from anywhere up to this

VARIABLES
  state,    \* job -> how far its completion has got
  xid,      \* job -> its transaction's id
  nextXid,
  server,   \* 1, or 2 in the copy
  mark      \* in key_books: all is applied, except from next on and in open

vars == <<state, xid, nextXid, server, mark>>

TypeOK ==
  /\ state \in [Jobs -> {"running", "begun", "written", "pending", "applied"}]
  /\ xid \in [Jobs -> Nat] /\ nextXid \in Nat /\ server \in 1..2
  /\ mark.server \in 0..2 /\ mark.next \in Nat /\ mark.open \subseteq Nat

Init ==
  /\ state = [j \in Jobs |-> "running"] /\ xid = [j \in Jobs |-> 0] /\ nextXid = 1 /\ server = 1
  /\ mark = [server |-> 0, next |-> 0, open |-> {}]

Step(j, from, to) == state[j] = from /\ state' = [state EXCEPT ![j] = to]
IsOpen(j) == state[j] \in {"begun", "written"}

Begin(j) ==
  /\ Step(j, "running", "begun") /\ xid' = [xid EXCEPT ![j] = nextXid] /\ nextXid' = nextXid + 1
  /\ UNCHANGED <<server, mark>>

CompleteTx(j) == Step(j, "begun", "written") /\ UNCHANGED <<xid, nextXid, server, mark>>
Commit(j) == Step(j, "written", "pending") /\ UNCHANGED <<xid, nextXid, server, mark>>

OpenXids == {xid[j] : j \in {k \in Jobs : IsOpen(k)}}
MarkIsForeign == mark.server # server
Found == {j \in Jobs : state[j] = "pending" /\ (MarkIsForeign \/ xid[j] >= mark.next \/ xid[j] \in mark.open)}

\* One statement takes the rows and reads the mark from its own snapshot. An earlier look only decides whether it runs.
\* The mark is written later, but only a holder of the queue's lock moves it, and a row that commits meanwhile is past it or open in it.
Release ==
  /\ Found # {}
  /\ state' = [j \in Jobs |-> IF j \in Found THEN "applied" ELSE state[j]]
  /\ mark' = [server |-> server, next |-> nextXid, open |-> OpenXids] /\ nextXid' = nextXid + 1
  /\ UNCHANGED <<xid, server>>

Restore ==
  /\ server = 1 /\ server' = 2 /\ nextXid' \in 1..MaxXid
  /\ state' = [j \in Jobs |-> IF IsOpen(j) THEN "running" ELSE state[j]]
  /\ UNCHANGED <<xid, mark>>

Next ==
  \/ \E j \in Jobs : Begin(j) \/ CompleteTx(j) \/ Commit(j)
  \/ Release \/ Restore

Spec == Init /\ [][Next]_vars

\* The next Release finds every row that has committed.
NoLoss == \A j \in Jobs : state[j] = "pending" => j \in Found
=============================================================================
