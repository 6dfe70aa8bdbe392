------------------------------- MODULE Turns -------------------------------
(***************************************************************************)
(* Which key a claim serves, in a queue that is fair or limits its keys,    *)
(* when producers never stop. A job that must wait stays in its lane, and   *)
(* a claim takes a key's first job from wherever that is.                   *)
(*                                                                          *)
(* One priority, whose shards are taken together in the order of placing.   *)
(* Jobs have their places as they enter, and are told apart only by key. A  *)
(* claim of several jobs is this one repeated. Complete stands for every    *)
(* ending: Limits has those, and how the running jobs are counted. A key    *)
(* that has no token is like one that is full. The rounds in which hundreds *)
(* of keys are served at once are left out.                                 *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Keys,        \* 0 stands for the jobs that have none
          Backlog,     \* the most jobs that wait at once
          MaxRunning,
          PerKey,      \* the most running jobs of one key; 0 is no limit
          Fair         \* the values that this setting may have

VARIABLES
  fair,
  order,    \* the waiting jobs, and the keys' last turns, oldest first
  running,  \* key -> its live leases
  passed,   \* history: key -> the keys that have had a turn while it waited for its own
  twice     \* history: some key had a second, though the one that waited had room

vars == <<fair, order, running, passed, twice>>

Job(k) == <<"job", k>>
Turn(k) == <<"turn", k>>

TypeOK ==
  /\ fair \in Fair /\ order \in Seq({"job", "turn"} \X Keys) /\ running \in [Keys -> 0..MaxRunning]
  /\ passed \in [Keys -> SUBSET Keys] /\ twice \in BOOLEAN

Init ==
  /\ fair = (TRUE \in Fair) /\ order = <<>> /\ running = [k \in Keys |-> 0]
  /\ passed = [k \in Keys |-> {}] /\ twice = FALSE

\* Where a mark first is, or 0.
In(seq, mark) == IF mark \in Range(seq) THEN Least({i \in DOMAIN seq : seq[i] = mark}, LAMBDA i : i) ELSE 0
Waits(k) == Job(k) \in Range(order)

SetQueue == (~fair) \in Fair /\ fair' = ~fair /\ UNCHANGED <<order, running, passed, twice>>

Enqueue(k) ==
  /\ Cardinality({i \in DOMAIN order : order[i][1] = "job"}) < Backlog /\ order' = Append(order, Job(k))
  /\ UNCHANGED <<fair, running, passed, twice>>

QueueHasRoom == Cardinality({s \in Keys \X (1..MaxRunning) : s[2] <= running[s[1]]}) < MaxRunning
HasRoom(k) == k = 0 \/ PerKey = 0 \/ running[k] < PerKey
Ready == {k \in Keys : Waits(k) /\ HasRoom(k)}
Contenders == Ready

\* A key joins at the back, and goes there again after each turn. One that is full keeps its ticket.
Ticket(k) == Max({In(order, Job(k)), IF fair THEN In(order, Turn(k)) ELSE 0})

\* A turn that is older than its key's first job decides nothing, so it is dropped here to keep the states few.
Matters(seq, mark) == mark[1] = "job" \/ In(seq, Job(mark[2])) \in 1..In(seq, mark)
Tidied(seq) == SelectSeq(seq, LAMBDA mark : Matters(seq, mark))

WithoutFirst(k) == LET at == In(order, Job(k)) IN SubSeq(order, 1, at - 1) \o SubSeq(order, at + 1, Len(order))
Served(k) == IF fair THEN Append(Without(WithoutFirst(k), Turn(k)), Turn(k)) ELSE WithoutFirst(k)

Claim(k) ==
  /\ QueueHasRoom /\ k \in Contenders /\ \A o \in Contenders : Ticket(k) <= Ticket(o)
  /\ \E served \in {Served(k)} : order' = Tidied(served)
  /\ running' = [running EXCEPT ![k] = @ + 1]
  /\ passed' = [o \in Keys |-> IF o = k THEN {} ELSE IF fair /\ Waits(o) THEN passed[o] \cup {k} ELSE passed[o]]
  /\ twice' = (twice \/ (fair /\ \E o \in Ready : k \in passed[o]))
  /\ UNCHANGED fair

Complete(k) == running[k] > 0 /\ running' = [running EXCEPT ![k] = @ - 1] /\ UNCHANGED <<fair, order, passed, twice>>

Next == SetQueue \/ \E k \in Keys : Enqueue(k) \/ Claim(k) \/ Complete(k)

-----------------------------------------------------------------------------
(* Guarantees *)

\* A key that has room waits for one job of each other key at most, however many those have.
FairKeys == ~twice

WithinLimit == \A k \in Keys \ {0} : PerKey > 0 => running[k] <= PerKey

\* A full key delays no other.
NoStarvation == QueueHasRoom /\ Ready # {} => \E k \in Keys : ENABLED Claim(k)
=============================================================================
