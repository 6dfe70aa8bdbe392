---------------------------- MODULE MCLockOrder -----------------------------
(* Prints LockOrder's lists for the tests, and has its faults. *)
EXTENDS LockOrder, TLC

ASSUME PrintT(ToString(Programs))

-----------------------------------------------------------------------------
(* Faults. A broken config puts one of these in a definition's place. *)

StampAndLock == Share("table arrivals") \o Lock("place 1")
CompleteTxAndRelease(outcome) == Share("slot") \o Share("table receipts") \o Lock(outcome) \o Lock("queue 1")
WaitForTables == Lock("table packs") \o Lock("table receipts")
WaitForOutcomes == Lock("outcome 1") \o Lock("outcome 2")

\* The one mix that the last fault needs.
InitRescueAndHandlers ==
  Init /\ Range(kind) = {"RescueLease", "RowThenCompleteTx", "CompleteTxThenRow"}
=============================================================================
