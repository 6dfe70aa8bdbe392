------------------------------ MODULE MCTurns ------------------------------
(* A part of Turns, and its faults. *)
EXTENDS Turns

\* For a queue that stays fair.
SteadyNext == \E k \in Keys : Enqueue(k) \/ Claim(k) \/ Complete(k)

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

OldestJob(k) == In(order, Job(k))
LastTurn(k) == In(order, Turn(k))
AllThatWait == {k \in Keys : Waits(k)}
HeadIfReady == {k \in Ready : \A o \in AllThatWait : OldestJob(k) <= OldestJob(o)}
=============================================================================
