; What Barrier.tla assumes: a key's shards a and b under widths m and n leave the same
; remainder by any g that divides both widths, and so by their gcd.
; "x leaves r by d" is written as x = d * q + r, with 0 <= r < d.
(declare-const key Int) (declare-const g Int)
(declare-const m Int) (declare-const n Int)
(declare-const a Int) (declare-const b Int)
(declare-const ra Int) (declare-const rb Int)
(declare-const q1 Int) (declare-const q2 Int) (declare-const q3 Int)
(declare-const q4 Int) (declare-const q5 Int) (declare-const q6 Int)
(define-fun leaves ((x Int) (r Int) (d Int) (q Int)) Bool (and (= x (+ (* d q) r)) (<= 0 r) (< r d)))

(assert (and (leaves key a m q1) (leaves key b n q2) (leaves a ra g q3) (leaves b rb g q4)))

(echo "sat: the remainders may differ by a number that divides only one width")
(push) (assert (and (leaves m 0 g q5) (distinct ra rb))) (check-sat) (pop)

(assert (and (leaves m 0 g q5) (leaves n 0 g q6)))

(echo "sat: a key can have two shards")
(push) (assert (and (> g 1) (distinct a b))) (check-sat) (pop)

(define-fun times () Int (- (+ (* q6 q2) q4) (+ (* q5 q1) q3)))

(echo "unsat: the remainders differ by a multiple of g")
(push) (assert (distinct (- ra rb) (* g times))) (check-sat) (pop)

(echo "unsat: so they are equal")
(declare-const k Int)
(push) (assert (and (= (- ra rb) (* g k)) (distinct ra rb))) (check-sat) (pop)
