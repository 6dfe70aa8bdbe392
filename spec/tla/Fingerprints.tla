---------------------------- MODULE Fingerprints ----------------------------
(***************************************************************************)
(* Unique jobs that compete for one name. Each holder adds the next         *)
(* generation, only the newest row counts, and tidying removes free rows    *)
(* meanwhile. A producer's snapshot may be old, and it locks and reads in   *)
(* separate statements.                                                     *)
(*                                                                          *)
(* A job is unique until it ends, and is not moved, so its two names go     *)
(* together. One that is turned away, or gets 40001, gives up.              *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,      \* 1..n, each in a transaction of its own, begun in that order
          Old,       \* those whose transactions keep their first snapshot
          Producers  \* how many may be open at once

VARIABLES
  state,  \* job -> how far it has come
  rows,   \* fingerprints, as committed. A row is free once its job has ended
  sight,  \* job -> the snapshot that its transaction holds, or NoSnapshot
  row     \* job -> the row that it has found, locked or inserted, or NoRow

vars == <<state, rows, sight, row>>

NoRow == [generation |-> 0, job |-> 0]
NoSnapshot == [rows |-> {}, ended |-> Jobs]  \* it holds tidying back for no job
Locking == {"locked", "free"}
Underway == {"begun", "refused", "found", "inserted"} \cup Locking

TypeOK ==
  /\ state \in [Jobs -> Underway \cup {"absent", "live", "ended", "gave up"}]
  /\ rows \cup (Range(row) \ {NoRow}) \subseteq [generation : 0..Cardinality(Jobs), job : Jobs]
  /\ \A j \in Jobs : sight[j].ended \subseteq Jobs

Init == state = [j \in Jobs |-> "absent"] /\ rows = {} /\ sight = [j \in Jobs |-> NoSnapshot] /\ row = [j \in Jobs |-> NoRow]

Having(states) == {j \in Jobs : state[j] \in states}
Now == [rows |-> rows, ended |-> Having({"ended"})]
Seen(j) == IF j \in Old THEN sight[j] ELSE Now
Newest(rs) == IF rs = {} THEN NoRow ELSE CHOOSE r \in rs : \A s \in rs : s.generation <= r.generation
IsLocked(r) == \E j \in Having(Locking) : row[j] = r

\* Below REPEATABLE READ, only the statement that finds a row and locks it keeps a snapshot across steps.
Go(j, s, r) ==
  /\ state' = [state EXCEPT ![j] = s] /\ row' = [row EXCEPT ![j] = r]
  /\ sight' = [sight EXCEPT ![j] = IF s \in Underway /\ j \in Old THEN (IF s = "begun" THEN Now ELSE @)
                                   ELSE IF s = "found" THEN Now ELSE NoSnapshot]
GiveUp(j) == Go(j, "gave up", NoRow)

Begin(j) ==
  /\ state[j] = "absent" /\ (\A k \in 1..(j - 1) : state[k] # "absent") /\ Cardinality(Having(Underway)) < Producers
  /\ Go(j, "begun", NoRow) /\ UNCHANGED rows

\* ON CONFLICT DO NOTHING waits for an open rival, and meets every committed row whatever the snapshot.
Insert(j, generation) == LET rivals == {r \in rows : r.generation = generation} IN
  /\ \A k \in Having({"inserted"}) : row[k].generation # generation
  /\ IF rivals = {} THEN Go(j, "inserted", [generation |-> generation, job |-> j])
     ELSE IF rivals \subseteq Seen(j).rows THEN Go(j, "refused", NoRow) ELSE GiveUp(j)

\* The first row is taken without a read.
TakeFirst(j) == state[j] = "begun" /\ Insert(j, 0) /\ UNCHANGED rows

FindNewest(j) == state[j] = "refused" /\ Go(j, "found", Newest(Seen(j).rows)) /\ UNCHANGED rows

\* A row stays locked until its successor commits.
Succeeded(r) == \E k \in Having({"inserted"}) : row[k].generation = r.generation + 1

\* One that was removed during the wait reads as none.
LockNewest(j) ==
  /\ state[j] = "found" /\ UNCHANGED rows
  /\ IF row[j] \in rows THEN ~IsLocked(row[j]) /\ ~Succeeded(row[j]) /\ Go(j, "locked", row[j])
     ELSE IF j \in Old THEN GiveUp(j) ELSE Go(j, "locked", NoRow)

StillNewest(j) == row[j] = Newest(Seen(j).rows)

\* Two later statements: whether it is still the newest, which the lock then keeps true, and whether its job has ended.
CheckNewest(j) ==
  /\ state[j] = "locked" /\ UNCHANGED rows
  /\ IF row[j] # NoRow /\ row[j].job \notin Seen(j).ended THEN GiveUp(j)
     ELSE Go(j, "free", IF StillNewest(j) THEN row[j] ELSE NoRow)

\* With no row to follow it tries the first again, which conflicts with whatever is left.
Succeed(j) == state[j] = "free" /\ Insert(j, IF row[j] = NoRow THEN 0 ELSE row[j].generation + 1) /\ UNCHANGED rows

Commit(j) == state[j] = "inserted" /\ rows' = rows \cup {row[j]} /\ Go(j, "live", NoRow)
Complete(j) == state[j] = "live" /\ Go(j, "ended", NoRow) /\ UNCHANGED rows

SeenByAll(r) == \A j \in Jobs : r.job \in sight[j].ended
MayGo(r) == r.generation > 0 \/ rows = {r}

\* It looks for snapshots before it locks the row, but a later one sees that the job has ended.
Tidy == \E r \in rows :
  /\ state[r.job] = "ended" /\ SeenByAll(r) /\ ~IsLocked(r) /\ ~Succeeded(r) /\ MayGo(r)
  /\ rows' = rows \ {r} /\ UNCHANGED <<state, sight, row>>

Next ==
  \/ \E j \in Jobs : Begin(j) \/ TakeFirst(j) \/ FindNewest(j) \/ LockNewest(j) \/ CheckNewest(j) \/ Succeed(j)
  \/ Tidy \/ \E j \in Jobs : Commit(j) \/ Complete(j)

Spec == Init /\ [][Next]_vars

\* A job has no twin until it ends.
Unique == Cardinality(Having({"live"})) <= 1
=============================================================================
