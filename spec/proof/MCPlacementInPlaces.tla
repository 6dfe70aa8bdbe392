------------------------ MODULE MCPlacementInPlaces -------------------------
(* What Places's variables stand for in Placement. *)
EXTENDS MCPlacement

CONSTANT HighestXid

Few == 0..HighestXid
Job(j) == [tx |-> Tx(j), turn |-> j]
AsJobs(js) == {Job(j) : j \in js}
AsBookmark(b) == [high |-> b.high, open |-> b.open, cluster |-> IF b.copied THEN 1 ELSE 0]
OfArrival(Field(_)) == [j \in AsJobs(Jobs) |-> Max({Field(a) : a \in {x \in Unplaced(arrivals) : x.job = j.turn}})]
TheLook == IF looks = {} THEN [jobs |-> <<>>, high |-> 0, xip |-> {}, xmax |-> 0] ELSE CHOOSE look \in looks : TRUE
Before(j) == {lane[h] : h \in {x \in DOMAIN lane : \E i \in DOMAIN lane : x < i /\ lane[i] = j}}
AllJobs == AsJobs(Jobs)
AllBookmarks == [high : 0..Cardinality(Jobs), open : SUBSET (1..(HighestXid - 1)), cluster : 0..1]

P == INSTANCE Places WITH
  Jobs <- AllJobs,
  Bookmarks <- AllBookmarks,
  NoBookmark <- AsBookmark(NoBookmark),
  committed <- {t \in Txs : status[t] = "committed"},
  cluster <- IF copied THEN 1 ELSE 0,
  stampOf <- OfArrival(LAMBDA a : a.stamp),
  xidOf <- OfArrival(LAMBDA a : a.xid),
  bookmarks <- {AsBookmark(b) : b \in Range(bookmarks)},
  looking <- looks # {},
  found <- AsJobs(Range(TheLook.jobs)), high <- TheLook.high, xip <- TheLook.xip, xmax <- TheLook.xmax,
  placed <- AsJobs(Range(lane)),
  before <- [j \in AllJobs |-> AsJobs(Before(j.turn))]

Refines == P!Init /\ [][P!Next]_P!vars

\* So the two mean the same by NoLoss.
FindsTheSame == LET b == AsBookmark(Bookmark) IN AsJobs(JobsOf(Unplaced(Late \cup Above))) = P!Late(b) \cup P!Above(b)

\* With every trigger firing, nothing is left to adopt.
StampedNext == Commits \/ WindBack \/ (\E t \in Txs : Rollback(t)) \/ (\E s \in Slots : Prune(s)) \/ \E x \in CopyXids : Restore(x)
=============================================================================
