----------------------------- MODULE Callbacks ------------------------------
(***************************************************************************)
(* One job that waits for an outside system. An answer is recorded on its   *)
(* token's row, in any transaction, and applied once the job is waiting. It *)
(* may come before the handler has returned, during a rescue, twice, or     *)
(* after a later attempt has begun. Every answer here resumes the job: what *)
(* else one can do to it is in model/.                                      *)
(***************************************************************************)
EXTENDS Common

CONSTANTS Attempts  \* 1..n; an attempt's number is also its token

VARIABLES
  state,
  attempt,
  asking,     \* the attempts that Callback has found running, and has yet to give a row
  row,        \* callbacks: token -> its row
  answering,  \* the tokens whose rows an open transaction has answered, and so locked
  accepted,   \* history: token -> how many answers have committed
  ending      \* history: attempt -> what ended its wait

vars == <<state, attempt, asking, row, answering, accepted, ending>>

TypeOK ==
  /\ state \in {"ready", "running", "waiting"} /\ attempt \in Attempts \cup {0}
  /\ row \in [Attempts -> {"none", "open", "answered"}] /\ asking \cup answering \subseteq Attempts
  /\ accepted \in [Attempts -> Nat] /\ ending \in [Attempts -> {"none", "answer", "rescue"}]

Init ==
  /\ state = "ready" /\ attempt = 0 /\ asking = {} /\ row = [t \in Attempts |-> "none"] /\ answering = {}
  /\ accepted = [t \in Attempts |-> 0] /\ ending = [t \in Attempts |-> "none"]

Claim ==
  /\ state = "ready" /\ attempt + 1 \in Attempts
  /\ state' = "running" /\ attempt' = attempt + 1
  /\ UNCHANGED <<asking, row, answering, accepted, ending>>

FindOpen ==
  /\ state = "running" /\ row[attempt] = "none" /\ attempt \notin asking /\ asking' = asking \cup {attempt}
  /\ UNCHANGED <<state, attempt, row, answering, accepted, ending>>

\* A later statement, so an attempt that was rescued meanwhile gets a token that nothing has voided.
Callback(t) ==
  /\ t \in asking /\ asking' = asking \ {t}
  /\ row' = [row EXCEPT ![t] = "open"]
  /\ UNCHANGED <<state, attempt, answering, accepted, ending>>

\* One statement reads the token, and ends the attempt if it wins the outcome's key.
Wait ==
  /\ state = "running" /\ row[attempt] # "none" /\ state' = "waiting"
  /\ UNCHANGED <<attempt, asking, row, answering, accepted, ending>>

Answer(t) ==
  /\ row[t] = "open" /\ t \notin answering /\ answering' = answering \cup {t}
  /\ UNCHANGED <<state, attempt, asking, row, accepted, ending>>

Commit(t) ==
  /\ t \in answering /\ answering' = answering \ {t}
  /\ row' = [row EXCEPT ![t] = "answered"] /\ accepted' = [accepted EXCEPT ![t] = @ + 1]
  /\ UNCHANGED <<state, attempt, asking, ending>>

Rollback(t) ==
  /\ t \in answering /\ answering' = answering \ {t}
  /\ UNCHANGED <<state, attempt, asking, row, accepted, ending>>

\* A row that is locked is skipped, so an answer can outlive its attempt.
Void == row' = IF attempt \in answering THEN row ELSE [row EXCEPT ![attempt] = "none"]

EndWait(by) ==
  /\ state' = "ready" /\ Void /\ ending' = [ending EXCEPT ![attempt] = by]
  /\ UNCHANGED <<attempt, asking, answering, accepted>>

Answered == row[attempt] = "answered"

\* It lists the job, locks its row and reads the answer in three statements. A committed answer never changes.
Apply == state = "waiting" /\ Answered /\ EndWait("answer")

Unanswered == row[attempt] = "open" /\ attempt \notin answering

\* It decides by locking the token's row, which it then holds: a later answer waits, and finds none.
RescueCallback == state = "waiting" /\ Unanswered /\ EndWait("rescue")

\* The token is voided by a later statement than the outcome's. An answer in between might as well have come before both.
RescueLease ==
  /\ state = "running" /\ state' = "ready" /\ Void
  /\ UNCHANGED <<attempt, asking, answering, accepted, ending>>

Next ==
  \/ Claim \/ FindOpen \/ Wait \/ Apply \/ RescueCallback \/ RescueLease
  \/ \E t \in Attempts : Callback(t) \/ Answer(t) \/ Commit(t) \/ Rollback(t)

\* Maintenance runs, and transactions end. The outside system may never answer.
Fairness ==
  /\ WF_vars(Apply) /\ SF_vars(RescueCallback)
  /\ \A t \in Attempts : WF_vars(Commit(t) \/ Rollback(t))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* Guarantees *)

\* A wait that was answered, however early, is not given up.
NoLoss == \A t \in Attempts : ending[t] = "rescue" => accepted[t] = 0

\* A token is answered once, and ends only its own attempt's wait.
OneOutcome == \A t \in Attempts : accepted[t] <= 1 /\ (ending[t] = "answer" => accepted[t] = 1)

Drains == state = "waiting" ~> state # "waiting"
=============================================================================
