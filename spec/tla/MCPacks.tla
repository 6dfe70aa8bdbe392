------------------------------- MODULE MCPacks ------------------------------
(* Faults of Packs. A broken config puts one in a definition's place. *)
EXTENDS Packs

Uncut(c, rs) == {[c EXCEPT !.slot = s] : s \in {r.slot : r \in rs \ ranges}}
OutcomesLeft(r, to) == outcomes
WholeToTheLast(last) == {r \in ranges : Cursor < r.first /\ r.first < r.last /\ r.last <= last}
NoneEnded(r) == EndedIn(r) = {}
=============================================================================
