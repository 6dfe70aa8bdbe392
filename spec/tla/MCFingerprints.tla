--------------------------- MODULE MCFingerprints ---------------------------
(* Faults of Fingerprints. A broken config puts one in a definition's place. *)
EXTENDS Fingerprints

Unchecked(x) == TRUE
=============================================================================
