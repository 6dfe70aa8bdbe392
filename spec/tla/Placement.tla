------------------------------ MODULE Placement -----------------------------
(***************************************************************************)
(* How packs get their places after their commits. Producers take no lock,  *)
(* so they commit in any order, or never. A placer finds what is new from   *)
(* the newest bookmark, a bounded step at a time. Prune drops bookmarks,    *)
(* and the database may be copied to a cluster with other transaction ids.  *)
(*                                                                          *)
(* One lane, and a pack for each job. Claims are left out (see              *)
(* SegmentedStorage), so prune may drop any pack that has a place. A placer *)
(* that rolls back has done nothing.                                        *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Jobs,       \* 1..n, written in that order
          Joined,     \* the jobs that job 1's transaction also writes; each other job has its own
          Unstamped,  \* the transactions whose trigger does not fire
          Slots,      \* 0..n
          Most,       \* the bound of a step
          CopyXids    \* the transaction ids at which a copy may begin

VARIABLES
  status,     \* transaction -> how far it has come
  xid,        \* open transaction -> its id; 0 for the others
  nextXid,
  xmax,       \* one more than the highest id of a transaction that has ended
  stamp,      \* the sequence of stamps, which no rollback undoes
  packs,      \* committed or not; a pack's arrival and range are in its slot
  arrivals,   \* committed or not
  ranges,     \* the packs that have a place, and have not been pruned
  bookmarks,  \* oldest first
  looks,      \* what placers have seen and not yet written
  copied,     \* whether this is the copy
  lane,       \* history: place -> job
  ahead       \* history: transaction -> those that had committed when its commit began

cluster == <<nextXid, xmax, copied>>
placing == <<ranges, bookmarks, looks, lane>>
vars == <<status, xid, cluster, stamp, packs, arrivals, placing, ahead>>

Tx(j) == IF j \in Joined THEN 1 ELSE j
Txs == {Tx(j) : j \in Jobs}

\* Every arrival up to stamp "high" has been placed, except those of the ids in "open".
\* "copied" tells the cluster that wrote it.
NoBookmark == [high |-> 0, open |-> {}, slot |-> 0, copied |-> FALSE]

TypeOK ==
  /\ status \in [Txs -> {"idle", "open", "committing", "committed", "rolled back"}]
  /\ xid \in [Txs -> 0..(nextXid - 1)] /\ xmax <= nextXid /\ copied \in BOOLEAN
  /\ packs \subseteq [job : Jobs, slot : Slots] /\ ranges \subseteq packs
  /\ \A a \in arrivals : a.job \in Jobs /\ a.stamp \in 1..stamp /\ a.slot \in Slots
  /\ \A b \in Range(bookmarks) : b.high \in 0..stamp /\ b.slot \in Slots
  /\ lane \in Seq(Jobs) /\ ahead \in [Txs -> SUBSET Txs]

Init ==
  /\ status = [t \in Txs |-> "idle"] /\ xid = [t \in Txs |-> 0]
  /\ nextXid = 1 /\ xmax = 1 /\ copied = FALSE /\ stamp = 0
  /\ packs = {} /\ arrivals = {} /\ ranges = {} /\ bookmarks = <<>> /\ looks = {}
  /\ lane = <<>> /\ ahead = [t \in Txs |-> {}]

JobsOf(rows) == {r.job : r \in rows}
Open == {t \in Txs : xid[t] # 0}
Committed(j) == status[Tx(j)] = "committed"
Visible(rows) == {r \in rows : Committed(r.job)}
Written(j) == j \in JobsOf(packs) \/ status[Tx(j)] \in {"committed", "rolled back"}
AllWritten(t) == \A j \in Jobs : Tx(j) = t => Written(j)

-----------------------------------------------------------------------------
(* Producers *)

\* Any slot, since the one that a producer read may be stale. Nobody sees the call's other statements before the commit.
Write(j, s) == LET t == Tx(j) IN
  /\ ~Written(j) /\ \A k \in 1..(j - 1) : Written(k)
  /\ packs' = packs \cup {[job |-> j, slot |-> s]}
  /\ IF t \in Open THEN UNCHANGED <<status, xid, nextXid>>
     ELSE /\ status' = [status EXCEPT ![t] = "open"]
          /\ xid' = [xid EXCEPT ![t] = nextXid] /\ nextXid' = nextXid + 1
  /\ UNCHANGED <<xmax, copied, stamp, arrivals, placing, ahead>>

\* "began" is when the transaction did. With its id, that names it in any cluster.
Arrival(p, n, id, began) == [job |-> p.job, slot |-> p.slot, stamp |-> n, xid |-> id, began |-> began]
ToStamp(t) == IF t \in Unstamped THEN {} ELSE {p \in packs : Tx(p.job) = t /\ p.job \notin JobsOf(arrivals)}
Drawn(p) == stamp + 1

\* The deferred trigger, for one pack. The first begins the commit, and more may be written after it.
\* It draws the stamp before it inserts the arrival, which stays invisible either way.
Stamp(t) ==
  /\ t \in Open /\ ToStamp(t) # {}
  /\ stamp' = stamp + 1
  /\ LET p == Least(ToStamp(t), LAMBDA q : q.job) IN arrivals' = arrivals \cup {Arrival(p, Drawn(p), xid[t], t)}
  /\ status' = [status EXCEPT ![t] = "committing"]
  /\ ahead' = IF status[t] = "open" THEN [ahead EXCEPT ![t] = {u \in Txs \ Unstamped : status[u] = "committed"}] ELSE ahead
  /\ UNCHANGED <<xid, cluster, packs, placing>>

End(t, how) ==
  /\ t \in Open /\ AllWritten(t)
  /\ status' = [status EXCEPT ![t] = how] /\ xid' = [xid EXCEPT ![t] = 0]
  /\ xmax' = Max({xmax, xid[t] + 1})
  /\ UNCHANGED <<nextXid, copied, stamp, placing>>

Commit(t) == ToStamp(t) = {} /\ End(t, "committed") /\ UNCHANGED <<packs, arrivals, ahead>>

Rollback(t) ==
  /\ End(t, "rolled back")
  /\ packs' = {p \in packs : Tx(p.job) # t} /\ arrivals' = {a \in arrivals : Tx(a.job) # t}
  /\ ahead' = [ahead EXCEPT ![t] = {}]

-----------------------------------------------------------------------------
(* Placers *)

Bookmark == IF bookmarks = <<>> THEN NoBookmark ELSE bookmarks[Len(bookmarks)]
Seen == Visible(arrivals)

\* The truth. Transaction ids are only an index into it.
Unplaced(rows) == {r \in rows : r.job \notin JobsOf(ranges)}

Xip == {xid[t] : t \in {u \in Open : xid[u] < xmax}}

\* A running transaction is not probed, but another cluster's id may be a committed one's.
NotProbed == IF Bookmark.copied = copied THEN Xip ELSE {}
Late == {a \in Seen : a.stamp <= Bookmark.high /\ a.xid \in Bookmark.open \ NotProbed}
Above == {a \in Seen : a.stamp > Bookmark.high}
First(rows) == {a \in rows : Cardinality({b \in rows : b.stamp <= a.stamp}) <= Most}
Newest(rows) == CHOOSE a \in rows : \A b \in rows : b.stamp <= a.stamp
Found == Late \cup First(Above)
TooManyLate == Cardinality(Late) > Most

\* A transaction's jobs stay together, at its last stamp.
Together(a, b) == a.xid = b.xid /\ a.began = b.began
RECURSIVE InOrder(_)
InOrder(rows) ==
  IF rows = {} THEN <<>>
  ELSE LET last == Newest(rows)
           its == {a \in rows : Together(a, last)}
       IN InOrder(rows \ its) \o
          [i \in 1..Cardinality(its) |-> (CHOOSE a \in its : Cardinality({b \in its : b.stamp <= a.stamp}) = i).job]

PlaceLockFree == looks = {}

\* Takes the place lock, and reads in one snapshot. A look that finds nothing writes nothing.
Look ==
  /\ PlaceLockFree /\ Found # {} /\ ~TooManyLate
  /\ looks' = looks \cup {[placer |-> Cardinality(looks), jobs |-> InOrder(Unplaced(Found)), xip |-> Xip, xmax |-> xmax,
                           high |-> Max({Bookmark.high, Newest(Found).stamp}), slot |-> Newest(Found).slot]}
  /\ UNCHANGED <<status, xid, cluster, stamp, packs, arrivals, ranges, bookmarks, lane, ahead>>

\* One of Braid's own transactions gets an id, and commits.
OwnTransaction == nextXid' = nextXid + 1 /\ xmax' = nextXid' /\ UNCHANGED copied

\* The placer gets its id after its look, so whoever had drawn a stamp by then has a lower one.
OwnXid(look) == nextXid

\* Its statements read ranges and the lane's end in later snapshots than the look's. Only a holder of the place lock
\* adds to those, and the gate keeps prune out. Whoever gets an id between the placer's and its commit draws a higher stamp.
Place == \E look \in looks :
  /\ OwnTransaction
  /\ lane' = lane \o look.jobs
  /\ ranges' = ranges \cup {p \in packs : p.job \in Range(look.jobs)}
  /\ bookmarks' = Append(bookmarks, [high |-> look.high, open |-> look.xip \cup look.xmax..(OwnXid(look) - 1),
                                     slot |-> look.slot, copied |-> copied])
  /\ looks' = looks \ {look}
  /\ UNCHANGED <<status, xid, stamp, packs, arrivals, ahead>>

\* Too many late arrivals for one step are found again, as fresh ones, from a lower mark.
\* The look and the write are one step, since the new bookmark only says less than the old one, whatever commits between.
WindBack ==
  /\ PlaceLockFree /\ TooManyLate /\ OwnTransaction
  /\ LET first == Least({a \in Seen : a.xid \in Bookmark.open}, LAMBDA a : a.stamp) IN
     bookmarks' = Append(bookmarks, [high |-> first.stamp - 1, open |-> Bookmark.open, slot |-> first.slot, copied |-> copied])
  /\ UNCHANGED <<status, xid, stamp, packs, arrivals, ranges, looks, lane, ahead>>

-----------------------------------------------------------------------------
(* Prune, and a copy *)

InSlot(rows, s) == {r \in rows : r.slot = s}
Findable == JobsOf(Late \cup Above)
Strays == {p \in Unplaced(Visible(packs)) : p.job \notin Findable}

\* Gives a new arrival to a pack that no look would find. It draws the stamp before it commits, which a look
\* cannot tell from a producer's Stamp and Commit.
Adopt(s) == \E p \in InSlot(Strays, s) :
  /\ OwnTransaction /\ stamp' = stamp + 1
  /\ arrivals' = {a \in arrivals : a.job # p.job} \cup {Arrival(p, stamp', nextXid, 0)}
  /\ UNCHANGED <<status, xid, packs, placing, ahead>>

AllPlaced(s) == InSlot(packs, s) \subseteq ranges

\* The gate keeps placers out, and an open transaction's pack makes NOWAIT fail.
\* The seal checks AllPlaced earlier, and prune that no pack has come since: SegmentedStorage has the two steps.
Prune(s) ==
  /\ looks = {} /\ InSlot(packs, s) # {} /\ Visible(InSlot(packs, s)) = InSlot(packs, s) /\ AllPlaced(s)
  /\ packs' = packs \ InSlot(packs, s) /\ arrivals' = arrivals \ InSlot(arrivals, s)
  /\ ranges' = ranges \ InSlot(ranges, s)
  /\ bookmarks' = SelectSeq(bookmarks, LAMBDA b : b.slot # s)
  /\ UNCHANGED <<status, xid, cluster, stamp, looks, lane, ahead>>

Restored == Visible(arrivals)  \* a restored row fires no trigger
Repaired(rows) == Max({a.stamp : a \in rows} \cup {b.high : b \in Range(bookmarks)})  \* at the least

\* What has committed is copied to a cluster whose next transaction id is x.
Restore(x) ==
  /\ ~copied /\ Visible(packs) # {}
  /\ copied' = TRUE /\ nextXid' = x /\ xmax' = x
  /\ status' = [t \in Txs |-> IF t \in Open THEN "rolled back" ELSE status[t]] /\ xid' = [t \in Txs |-> 0]
  /\ packs' = Visible(packs) /\ arrivals' = Restored /\ stamp' = Repaired(arrivals')
  /\ looks' = {} /\ ahead' = [t \in Txs |-> IF t \in Open THEN {} ELSE ahead[t]]
  /\ UNCHANGED <<ranges, bookmarks, lane>>

-----------------------------------------------------------------------------
Next ==
  \/ \E j \in Jobs, s \in Slots : Write(j, s)
  \/ \E t \in Txs : Stamp(t) \/ Commit(t) \/ Rollback(t)
  \/ Look \/ Place \/ WindBack
  \/ \E s \in Slots : Adopt(s) \/ Prune(s)
  \/ \E x \in CopyXids : Restore(x)

\* Claims and maintenance go on. A transaction may stay open for ever.
Fairness == WF_vars(Look \/ Place \/ WindBack) /\ WF_vars(\E s \in Slots : Adopt(s))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Guarantees *)

Waiting == {j \in Jobs : Committed(j) /\ j \notin Range(lane)}

\* Only what has committed is placed, and a slow commit is never skipped: a look can find it.
NoLoss ==
  /\ \A j \in Range(lane) : Committed(j)
  /\ \A j \in Waiting : Tx(j) \in Unstamped \/ j \in Findable

\* A job comes after those that had committed before its commit began, and after its
\* transaction's earlier ones.
LaneFIFO == \A i \in DOMAIN lane : \A j \in Jobs :
  (Tx(j) \in ahead[Tx(lane[i])] \/ (Tx(j) = Tx(lane[i]) /\ j < lane[i])) => \E h \in 1..(i - 1) : lane[h] = j

\* A job has one place.
OneOutcome == Cardinality(Range(lane)) = Len(lane)

\* A pack that has no place is kept.
SafePrune == Waiting \subseteq JobsOf(packs)

\* What has committed is placed in the end, whatever stays open.
Drains == <>[](Waiting = {})
=============================================================================
