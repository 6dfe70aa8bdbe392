---------------------------- MODULE MCLaneChoice ----------------------------
(* Faults of LaneChoice. A broken config puts one in a definition's place. *)
EXTENDS LaneChoice

TurnWithoutAging(i) == heads[i][1] * Len(heads) + i
Never == FALSE
OnlyWithBacklog == ReleaseLane \in Range(heads) /\ Challenged /\ Priority(Best) > 1
=============================================================================
