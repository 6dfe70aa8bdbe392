---------------------------- MODULE MCWholeBackup ----------------------------
(* A smaller state for WholeBackup's liveness, and its faults. *)
EXTENDS WholeBackup

\* A reader holds prune back by when it took its snapshot, whatever that shows.
Blank == [seals |-> [s \in Slots |-> {}]]

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

Unchecked(s) == TRUE
NotFor(s) == FALSE
Never == FALSE
NothingUnfinished(s) == Having(s, "unfinished") = {}
=============================================================================
