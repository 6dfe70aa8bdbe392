----------------------------- MODULE LaneChoice -----------------------------
(***************************************************************************)
(* Which lane a claim takes, when producers never stop and, in a strict     *)
(* queue, the keys' lines never end. Only each lane's head is modelled.     *)
(* Lanes that a claim skips because they are locked are being claimed       *)
(* already, and are left out. So are the lines that are let go when strict  *)
(* is turned off: they end, and StrictKeys has what must wait for them.     *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Priorities, Shards

VARIABLES heads,  \* the lanes that have work, oldest head first
          aged,   \* lane -> its head's priority, less the aging periods that it has waited
          owed    \* the release lane gave way the last time that it had to take turns

vars == <<heads, aged, owed>>

Ordinary == Priorities \X Shards
ReleaseLane == <<0, 0>>
Lanes == Ordinary \cup {ReleaseLane}

\* A job that is handed its key has priority 2, and its wait starts anew.
Priority(l) == IF l = ReleaseLane THEN 2 ELSE l[1]

TypeOK == heads \in Seq(Lanes) /\ aged \in [Lanes -> 1..4] /\ owed \in BOOLEAN

Init == heads = <<>> /\ aged = [l \in Lanes |-> Priority(l)] /\ owed = FALSE

Fill(l) == heads' = Append(heads, l) /\ UNCHANGED <<aged, owed>>

Enqueue(l) == l \in Ordinary \ Range(heads) /\ Fill(l)

\* A job ends, and hands its key to the next of its line. A plain queue is one in which this never happens.
Release == ReleaseLane \notin Range(heads) /\ Fill(ReleaseLane)

\* One aging period passes.
Age ==
  /\ aged' = [l \in Lanes |-> IF l \in Range(heads) /\ aged[l] > 1 THEN aged[l] - 1 ELSE aged[l]]
  /\ UNCHANGED <<heads, owed>>

\* By aged priority, then by oldest head.
Turn(i) == aged[heads[i]] * Len(heads) + i

Others == {i \in DOMAIN heads : heads[i] # ReleaseLane}
Best == heads[Least(Others, Turn)]

\* The release lane goes before the backlog, but not before what is urgent or has aged as far.
Challenged == Others # {} /\ aged[Best] = 1

\* It then takes turns, except that it gives way to urgent work until it has aged itself.
TakesTurns == ReleaseLane \in Range(heads) /\ Challenged /\ (Priority(Best) > 1 \/ aged[ReleaseLane] = 1)

\* The engine sorts the lanes in one snapshot, and takes from them in later ones. A head that comes or ages in between
\* might as well have come after the claim, and one that another claim takes in between has had its turn.
Claim ==
  /\ heads # <<>>
  /\ LET released == ReleaseLane \in Range(heads) /\ (~Challenged \/ (TakesTurns /\ owed))
         l == IF released THEN ReleaseLane ELSE Best
     IN heads' = Without(heads, l) /\ aged' = [aged EXCEPT ![l] = Priority(l)]
  /\ owed' = IF TakesTurns THEN ~owed ELSE owed

Next == (\E l \in Lanes : Enqueue(l)) \/ Release \/ Age \/ Claim

\* Time passes, and workers keep claiming.
Spec == Init /\ [][Next]_vars /\ WF_vars(Age) /\ WF_vars(Claim)

NoStarvation == \A l \in Lanes : l \in Range(heads) ~> l \notin Range(heads)
=============================================================================
