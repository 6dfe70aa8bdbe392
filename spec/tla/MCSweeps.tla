------------------------------ MODULE MCSweeps ------------------------------
(* Parts of Sweeps, which leave room for more places, and its faults. *)
EXTENDS Sweeps

\* Every worker dies as soon as it has claimed.
SilentNext ==
  \/ Age \/ \E p \in Places, length \in Lengths : Claim(p, length)
  \/ FindExpired \/ ListOpen \/ Sweep \/ Prune
  \/ (\E p \in Places : ListDue(p)) \/ LockDue \/ DropLease \/ RescueLease

\* Workers send heartbeats, and no handler returns.
BeatsNext == SilentNext \/ (\E p \in Places : FindOpen(p)) \/ Extend \/ ConfirmLease

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

PassedIfExpired == {p \in Open : mark < p /\ p <= upkeep.last /\ Expiry(ReceiptOf(p)) <= now}
SweptAsExpired(p) == IF leases[p] = None THEN now ELSE leases[p]
SweptOverRow(p) == Expiry(ReceiptOf(p))
Uncapped(r) == now + r.length
LastToWrite(old, new) == new
Unchecked == TRUE
UncheckedFor(p) == TRUE
=============================================================================
