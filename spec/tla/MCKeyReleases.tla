--------------------------- MODULE MCKeyReleases ----------------------------
(* Faults of KeyReleases. A broken config puts one in a definition's place. *)
EXTENDS KeyReleases

NoXids == {}
Never == FALSE
=============================================================================
