---------------------------- MODULE MCWholeBackup ----------------------------
(* Faults of WholeBackup. A broken config puts one in a definition's place. *)
EXTENDS WholeBackup

Unchecked(s) == TRUE
NotFor(s) == FALSE
Never == FALSE
NothingUnfinished(s) == Having(s, "unfinished") = {}
=============================================================================
