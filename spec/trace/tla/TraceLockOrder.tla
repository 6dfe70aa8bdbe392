--------------------------- MODULE TraceLockOrder ---------------------------
(***************************************************************************)
(* Each request, answer and commit of a history, as an action of LockOrder. *)
(* A client's transactions take turns at being one of Transactions.         *)
(*                                                                          *)
(* The spec's lists are at their longest. So here a transaction's Program   *)
(* is what it has really asked for, row by row, and that must fit the list  *)
(* of its kind.                                                             *)
(***************************************************************************)
EXTENDS LockOrder, Validation

VARIABLE asked  \* transaction -> its requests so far

Asked(t) == asked[t]

\* A try is safe wherever a wait is. 0 if the list has no such request.
Position(r, list) == Max({i \in DOMAIN list : list[i].lock = r.lock /\ list[i].shared = r.shared /\ (r.waits => list[i].waits)})

\* Only a wait can close a cycle, so only a wait must come after all that went before it.
Fits(requests, list) == \A i \in DOMAIN requests :
  /\ Position(requests[i], list) # 0
  /\ requests[i].waits => \A h \in 1..(i - 1) : Position(requests[h], list) <= Position(requests[i], list)

Earlier(e) == IF e.first THEN <<>> ELSE asked[e.client]

Ask(t, e) ==
  LET requests == Append(Earlier(e), e.request)
      \* No history changes a job in a transaction, and that list would let any caller ask for a queue.
      Suits(k) == k # "Change" /\ (e.caller => k \in DOMAIN Callers) /\ Fits(requests, Programs[k])
  IN /\ ~Active(t) /\ (e.first => held[t] = {})
     /\ IF Suits(kind[t]) THEN UNCHANGED kind
        ELSE {k \in Kinds : Suits(k)} # {} /\ kind' = [kind EXCEPT ![t] = CHOOSE k \in Kinds : Suits(k)]
     /\ asked' = [asked EXCEPT ![t] = requests] /\ done' = [done EXCEPT ![t] = Len(requests) - 1]
     /\ UNCHANGED held

Step(t, e) ==
  IF e.action = "Request" THEN Ask(t, e) ELSE
  /\ UNCHANGED asked
  /\ CASE e.action = "Acquire" -> Acquire(t) /\ Request(t) = e.request
       [] e.action = "Skip" -> Skip(t) /\ Request(t) = e.request
       [] e.action = "Pass" -> Pass(t) /\ Request(t) = e.request
       [] e.action = "Release" -> Release(t, e.request)
       [] e.action = "Commit" -> Commit(t)

Related(a, b) ==
  \/ {a.action, b.action} \subseteq {"Acquire", "Skip", "Release"} /\ Conflict(a.request, b.request)
  \/ a.action = "Skip" /\ b.action = "Commit"

Names(requests) == [i \in DOMAIN requests |-> requests[i].lock]

Rule(e) ==
  CASE e.action = "Request" ->
         "NoDeadlock: no list of " \o (IF e.caller THEN "a caller's transaction" ELSE "a step") \o " has "
           \o ToString(Names(Append(Earlier(e), e.request))) \o " in that order and mode"
    [] e.action = "Skip" -> "NoDeadlock: a try is refused only while one of these transactions holds the lock"
    [] e.action = "Acquire" ->
         "NoDeadlock: a lock is held until its transaction ends, and keeps others out. " \o ToString(e.request.lock)
           \o " is held by the clients " \o ToString({u \in Transactions : \E h \in held[u] : Conflict(h, e.request)})
    [] OTHER -> "NoDeadlock: a transaction has one request open at a time, and ends with none"

TraceInit ==
  /\ Begin /\ asked = [t \in Transactions |-> <<>>] /\ kind = [t \in Transactions |-> "Enqueue"]
  /\ done = [t \in Transactions |-> 0] /\ held = [t \in Transactions |-> {}]
TraceNext == \E i \in Choices(Related) : Step(Log[i].client, Log[i]) /\ Take(i)
Reported == Progress(Rule)
=============================================================================
