----------------------------- MODULE Validation -----------------------------
(***************************************************************************)
(* Walks through a recorded history, in any order that its clock allows.    *)
(*                                                                          *)
(* History defines Log, a sequence of events. Each took effect between its  *)
(* ticks `from` and `to`, and after the event `after` of the same client.   *)
(* They are sorted by `to`, and none past `reach` overlaps this one.        *)
(***************************************************************************)
EXTENDS Common, TLC, History

VARIABLES next,  \* the first event that has not been taken
          early  \* the later ones that have

Begin == next = 1 /\ early = {}

Taken(i) == i < next \/ i \in early

\* The events that may be taken now. One goes early only if the next may depend on it, directly or through others.
\* That spares TLC the orders that differ in nothing. Too small a Related could only reject a sound history.
Choices(Related(_, _)) ==
  IF next > Len(Log) THEN {} ELSE
  LET overlapping == {i \in next..Log[next].reach : i \notin early /\ Log[i].from < Log[next].to}
      RECURSIVE Needed(_)
      Needed(S) == LET more == {i \in overlapping \ S : \E k \in S : Log[k].after = i \/ Related(Log[i], Log[k]) \/ Related(Log[k], Log[i])}
                   IN IF more = {} THEN S ELSE Needed(S \cup more)
  IN {i \in Needed({next}) : Taken(Log[i].after)}

Take(i) ==
  /\ next' = CHOOSE n \in next..(next + Cardinality(early) + 1) : n \notin early \cup {i} /\ next..(n - 1) \subseteq early \cup {i}
  /\ early' = {k \in early \cup {i} : k > next'}

ASSUME TLCSet(1, 0)

\* Always true. It prints each event that a behaviour has newly come to, so the last is the one that none got past.
Progress(Rule(_)) ==
  next > TLCGet(1) =>
    /\ TLCSet(1, next)
    /\ PrintT(IF next > Len(Log) THEN "accepted"
              ELSE "event " \o ToString(next) \o ", " \o Log[next].action \o ", breaks " \o Rule(Log[next]))

Events == Range(Log)
JobsInLog == 1..Max({e.job : e \in Events})
ClientsInLog == {e.client : e \in Events}

\* TLC works out a config's substitution again at each use, but not a definition that it names.
LoggedJobs == JobsInLog
LoggedClients == ClientsInLog
=============================================================================
