----------------------------- MODULE MCControl ------------------------------
(* Faults of Control. A broken config puts one in a definition's place. *)
EXTENDS Control

Always == TRUE
NeverTooOld(c) == FALSE
RowsFirst == <<"rows", "flags">>
Dropped == "cancelled"
=============================================================================
