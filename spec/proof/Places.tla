------------------------------- MODULE Places -------------------------------
(***************************************************************************)
(* Placement, in the part of TLA+ that z3 can be given, with an inductive   *)
(* invariant. It allows more than Placement does: a look may start from any *)
(* bookmark, stop at any stamp and have any xmax, prune may drop any        *)
(* bookmarks at any time, and a copy may be copied again.                   *)
(*                                                                          *)
(* Every trigger fires. An arrival is forgotten once it has a place.        *)
(***************************************************************************)
EXTENDS Naturals

CONSTANTS Txs, Jobs, Bookmarks, NoBookmark

ASSUME Jobs \subseteq [tx : Txs, turn : Nat]  \* a transaction writes its jobs in turn
ASSUME Bookmarks \subseteq [high : Nat, open : SUBSET Nat, cluster : Nat]
ASSUME NoBookmark \in Bookmarks
ASSUME NoBookmark.high = 0 /\ NoBookmark.cluster = 0

VARIABLES
  xid,        \* open transaction -> its id; 0 for the others
  committed,
  nextXid,
  cluster,    \* how often the database has been copied
  stamp,
  stampOf,    \* job -> its arrival's stamp; 0 if it has none, or has a place
  xidOf,      \* job -> that arrival's transaction id
  bookmarks,
  looking,    \* whether a placer has looked and not yet written
  found, high, xip, xmax,  \* what it saw
  placed,
  before,     \* history: placed job -> those with a lower place
  ahead       \* history: transaction -> those that had committed when its commit began

arrivals == <<stampOf, xidOf>>
look == <<looking, found, high, xip, xmax>>
lane == <<placed, before>>
vars == <<xid, committed, nextXid, cluster, stamp, arrivals, bookmarks, look, lane, ahead>>

TypeOK ==
  /\ xid \in [Txs -> Nat] /\ committed \subseteq Txs /\ nextXid \in Nat /\ cluster \in Nat
  /\ stamp \in Nat /\ stampOf \in [Jobs -> Nat] /\ xidOf \in [Jobs -> Nat] /\ bookmarks \subseteq Bookmarks
  /\ looking \in BOOLEAN /\ found \subseteq Jobs /\ high \in Nat /\ xip \subseteq Nat /\ xmax \in Nat
  /\ placed \subseteq Jobs /\ before \in [Jobs -> SUBSET Jobs] /\ ahead \in [Txs -> SUBSET Txs]

NoLook == looking = FALSE /\ found = {} /\ high = 0 /\ xip = {} /\ xmax = 0

Init ==
  /\ xid = [t \in Txs |-> 0] /\ committed = {} /\ nextXid = 1 /\ cluster = 0
  /\ stamp = 0 /\ stampOf = [j \in Jobs |-> 0] /\ xidOf = [j \in Jobs |-> 0] /\ bookmarks = {} /\ NoLook
  /\ placed = {} /\ before = [j \in Jobs |-> {}] /\ ahead = [t \in Txs |-> {}]

Open == {t \in Txs : xid[t] # 0}
Arrived == {j \in Jobs : stampOf[j] # 0}
Seen == {j \in Arrived : j.tx \in committed}
JobsOf(txs) == {j \in Jobs : j.tx \in txs}
Running(id) == \E t \in Open : xid[t] = id
Readable == bookmarks \cup {NoBookmark}

Forget(js) ==
  /\ stampOf' = [j \in Jobs |-> IF j \in js THEN 0 ELSE stampOf[j]]
  /\ xidOf' = [j \in Jobs |-> IF j \in js THEN 0 ELSE xidOf[j]]
EndLook == looking' = FALSE /\ found' = {} /\ high' = 0 /\ xip' = {} /\ xmax' = 0

-----------------------------------------------------------------------------
(* Producers *)

\* A transaction's first write. The others change nothing here.
Write(t) ==
  /\ t \notin Open \cup committed
  /\ xid' = [xid EXCEPT ![t] = nextXid] /\ nextXid' = nextXid + 1
  /\ UNCHANGED <<committed, cluster, stamp, arrivals, bookmarks, look, lane, ahead>>

Stamp(j) ==
  /\ j.tx \in Open /\ j \notin Arrived /\ \A i \in JobsOf({j.tx}) : i.turn < j.turn => i \in Arrived
  /\ stamp' = stamp + 1
  /\ stampOf' = [stampOf EXCEPT ![j] = stamp + 1] /\ xidOf' = [xidOf EXCEPT ![j] = xid[j.tx]]
  /\ ahead' = IF JobsOf({j.tx}) \cap Arrived = {} THEN [ahead EXCEPT ![j.tx] = committed] ELSE ahead
  /\ UNCHANGED <<xid, committed, nextXid, cluster, bookmarks, look, lane>>

Commit(t) ==
  /\ t \in Open /\ JobsOf({t}) \subseteq Arrived
  /\ xid' = [xid EXCEPT ![t] = 0] /\ committed' = committed \cup {t}
  /\ UNCHANGED <<nextXid, cluster, stamp, arrivals, bookmarks, look, lane, ahead>>

Undo(txs) ==
  /\ xid' = [t \in Txs |-> IF t \in txs THEN 0 ELSE xid[t]]
  /\ ahead' = [t \in Txs |-> IF t \in txs THEN {} ELSE ahead[t]]
  /\ Forget(JobsOf(txs))

Rollback(t) == t \in Open /\ Undo({t}) /\ UNCHANGED <<committed, nextXid, cluster, stamp, bookmarks, look, lane>>

-----------------------------------------------------------------------------
(* Placers *)

\* A running transaction is not probed, but another cluster's id may be a committed one's.
NotProbed(b, id) == b.cluster = cluster /\ Running(id)
Late(b) == {j \in Seen : stampOf[j] <= b.high /\ xidOf[j] \in b.open /\ ~NotProbed(b, xidOf[j])}
Above(b) == {j \in Seen : stampOf[j] > b.high}

\* From bookmark b up to stamp h, in a snapshot whose xmax is x.
Look(b, h, x) ==
  /\ looking' = TRUE /\ high' = h /\ xmax' = x /\ xip' = {id \in Nat : id < x /\ Running(id)}
  /\ b.high <= h /\ h <= stamp
  /\ found' = Late(b) \cup {j \in Above(b) : stampOf[j] <= h}
  /\ UNCHANGED <<xid, committed, nextXid, cluster, stamp, arrivals, bookmarks, lane, ahead>>

\* A transaction's jobs stay together, at its last stamp.
Precedes(i, j) ==
  IF i.tx = j.tx THEN stampOf[i] < stampOf[j]
  ELSE \E last \in found \cap JobsOf({j.tx}) : \A k \in found \cap JobsOf({i.tx}) : stampOf[k] < stampOf[last]

\* The placer's own id is nextXid.
Place(new) ==
  /\ new.high = high /\ new.cluster = cluster /\ new.open = xip \cup xmax..(nextXid - 1)
  /\ bookmarks' = bookmarks \cup {new} /\ nextXid' = nextXid + 1
  /\ placed' = placed \cup found
  /\ before' = [j \in Jobs |-> IF j \in found THEN placed \cup {i \in found : Precedes(i, j)} ELSE before[j]]
  /\ Forget(found) /\ EndLook
  /\ UNCHANGED <<xid, committed, cluster, stamp, ahead>>

WindBack(b, new) ==
  /\ new.high <= b.high /\ new.open = b.open /\ new.cluster = cluster
  /\ \A j \in Seen : xidOf[j] \in b.open => new.high < stampOf[j]
  /\ bookmarks' = bookmarks \cup {new} /\ nextXid' = nextXid + 1
  /\ UNCHANGED <<xid, committed, cluster, stamp, arrivals, look, lane, ahead>>

-----------------------------------------------------------------------------
(* Prune, and a copy *)

Prune ==
  /\ bookmarks' \in SUBSET bookmarks
  /\ UNCHANGED <<xid, committed, nextXid, cluster, stamp, arrivals, look, lane, ahead>>

Repaired(n) == (\A j \in Seen : stampOf[j] <= n) /\ (\A b \in bookmarks : b.high <= n)

\* To a cluster whose next transaction id is x, and whose last stamp is n.
Restore(x, n) ==
  /\ cluster' = cluster + 1 /\ nextXid' = x /\ stamp' = n /\ x > 0 /\ Repaired(n)
  /\ Undo(Open) /\ EndLook
  /\ UNCHANGED <<committed, bookmarks, lane>>

Next ==
  \/ \E t \in Txs : Write(t)
  \/ \E j \in Jobs : Stamp(j)
  \/ \E t \in Txs : Commit(t)
  \/ \E t \in Txs : Rollback(t)
  \/ Prune
  \/ looking /\ \E new \in Bookmarks : Place(new)
  \/ ~looking /\ \E b \in Readable, h \in Nat, x \in Nat : Look(b, h, x)
  \/ \E x \in Nat, n \in Nat : Restore(x, n)
  \/ ~looking /\ \E b \in bookmarks, new \in Bookmarks : WindBack(b, new)

-----------------------------------------------------------------------------
(* Guarantees *)

Waiting == JobsOf(committed) \ placed
MustPrecede(i, j) == i.tx \in ahead[j.tx] \/ (i.tx = j.tx /\ i.turn < j.turn)

\* Only what has committed is placed, and a look finds the rest from any bookmark, or from none.
NoLoss == placed \subseteq JobsOf(committed) /\ \A b \in Readable : Waiting \subseteq Late(b) \cup Above(b)

LaneFIFO == \A j \in placed, i \in Jobs : MustPrecede(i, j) => i \in before[j]

Guarantees == NoLoss /\ LaneFIFO

-----------------------------------------------------------------------------
(* The inductive invariant *)

IdsAreUnique ==
  /\ nextXid > 0 /\ Open \cap committed = {}
  /\ \A t \in Open : xid[t] < nextXid /\ \A u \in Open : xid[u] = xid[t] => u = t

ArrivalsAreWhole ==
  /\ placed \subseteq JobsOf(committed) /\ Seen = Waiting
  /\ \A j \in Arrived : stampOf[j] <= stamp /\ (j \in Seen \/ (j.tx \in Open /\ xidOf[j] = xid[j.tx]))

StampsAreInOrder ==
  /\ \A t \in Txs : ahead[t] \subseteq committed
  /\ \A j \in Arrived, i \in Jobs \ placed : MustPrecede(i, j) => i \in Arrived /\ stampOf[i] < stampOf[j]

\* No other transaction of this cluster has the id of j's arrival, or will get it.
OwnsItsId(j) == xidOf[j] < nextXid /\ \A t \in Open : xid[t] = xidOf[j] => t = j.tx

BookmarksAreTrue == \A b \in bookmarks :
  /\ b.high <= stamp /\ b.cluster <= cluster
  /\ \A j \in Arrived : stampOf[j] <= b.high => xidOf[j] \in b.open /\ (b.cluster = cluster => OwnsItsId(j))

\* What a look passed over was open in its snapshot, and need not precede what it found.
LookIsTrue == looking =>
  /\ high <= stamp /\ found \subseteq Seen
  /\ \A j \in Arrived \ found : stampOf[j] <= high => OwnsItsId(j) /\ (xidOf[j] \in xip \/ xidOf[j] >= xmax)
  /\ \A j \in found, i \in Jobs : MustPrecede(i, j) => i \in placed \cup found

Invariant == TypeOK /\ IdsAreUnique /\ ArrivalsAreWhole /\ StampsAreInOrder /\ BookmarksAreTrue /\ LookIsTrue /\ LaneFIFO
=============================================================================
